"""Sequences whose length is known when the graph is built, as exporters spell a split."""

from primdnn.engine.errors import invalid, require
from primdnn.engine.tensor.data_type import S64
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import TensorSequence, operator
from primdnn.graph.ir import Graph, Value


@operator("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> TensorSequence:
    return TensorSequence()


@operator("SequenceConstruct")
def sequence_construct(*tensors: Value) -> TensorSequence:
    return TensorSequence(tensors)


@operator("SequenceLength")
def sequence_length(sequence: TensorSequence, *, graph: Graph) -> Value:
    return ops.constant(graph, len(sequence), S64)


def _position(sequence: TensorSequence, position: Value, last: int) -> int:
    (index,) = ops.numbers_in(position)
    if not -len(sequence) <= index <= last:
        raise invalid("position", index, f"the sequence has {len(sequence)} tensors")
    return int(index)


@operator("SequenceAt")
def sequence_at(sequence: TensorSequence, position: Value) -> Value:
    return sequence[_position(sequence, position, len(sequence) - 1)]


@operator("SequenceInsert")
def sequence_insert(
    sequence: TensorSequence, tensor: Value, position: Value | None = None
) -> TensorSequence:
    index = len(sequence) if position is None else _position(sequence, position, len(sequence))
    return TensorSequence([*sequence[:index], tensor, *sequence[index:]])


@operator("SequenceErase")
def sequence_erase(sequence: TensorSequence, position: Value | None = None) -> TensorSequence:
    kept = TensorSequence(sequence)
    del kept[-1 if position is None else _position(sequence, position, len(sequence) - 1)]
    return kept


@operator("SplitToSequence")
def split_to_sequence(
    x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> TensorSequence:
    if split is not None and split.rank:
        return TensorSequence(ops.split(x, axis, ops.sizes_in(split)))
    length, (each,) = x.dims[ops.axis_of(x, axis)], ops.numbers_in(split) if split else [1]
    if each < 1:
        raise invalid("split", each, "it must be positive")
    count = x.graph.concrete(sizes.ceil_div(length, each))
    require(count <= 1 << 16, "it has too many parts")
    parts = ops.split(x, axis, [each] * (count - 1) + [length - each * (count - 1)] * (count > 0))
    return TensorSequence(
        parts if split or keepdims else [ops.squeeze(part, [axis]) for part in parts]
    )


@operator("ConcatFromSequence")
def concat_from_sequence(sequence: TensorSequence, *, axis: int, new_axis: int = 0) -> Value:
    return ops.concat([ops.unsqueeze(x, [axis]) for x in sequence] if new_axis else sequence, axis)
