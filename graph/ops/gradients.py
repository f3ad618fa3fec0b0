"""Training: forward passes that keep what their gradients need, and the gradients."""

from collections.abc import Mapping, Sequence

from primdnn.engine.enums import PropKind
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.tensor.data_type import F32, DataType
from primdnn.graph.ir import Node, Value
from primdnn.graph.sizes import Shape


def _primitive_of(forward: Value) -> Node:
    if forward.node.descriptor is None:
        raise UnimplementedError("its forward pass is not a primitive")
    return forward.node


def for_training(forward: Value, **kept: tuple[DataType, Shape]) -> list[Value]:
    """The same result from `forward_training`, and then the other outputs that this writes."""
    node = _primitive_of(forward).copy()
    node.attrs["prop_kind"] = PropKind.FORWARD_TRAINING
    results = {"dst": (forward.dtype, forward.dims), **kept}
    return list(forward.graph.add(node, results).outputs.values())


def with_statistics(norm: Value, dims: Shape) -> list[Value]:
    """A norm's result, and the mean and the biased variance that it finds, which have `dims`."""
    return for_training(norm, mean=(F32, dims), variance=(F32, dims))


def gradients(
    forward: Value,
    diff_dst: Value,
    wanted: Sequence[str] = ("src",),
    reads: Sequence[str] = (),
    saved: Mapping[str, Value] | None = None,
    **attrs: object,
) -> list[Value]:
    """The gradients of the `wanted` inputs of the primitive that gives `forward`.

    The pass reads those of the primitive's inputs that are in `reads`, and the tensors in `saved`.
    The forward primitive only describes it, and does not run unless something else needs it.
    """
    node = _primitive_of(forward)
    assert node.descriptor is not None
    prop_kind = PropKind.BACKWARD
    if tuple(wanted) == ("src",):
        prop_kind = PropKind.BACKWARD_DATA
    elif wanted[0] == "weights":
        prop_kind = PropKind.BACKWARD_WEIGHTS
    inputs = {**{name: node.inputs.get(name) for name in reads}, **(saved or {})}
    attrs = {**node.attrs, **attrs, "prop_kind": prop_kind}
    backward = Node(node.descriptor, {**inputs, "diff_dst": diff_dst}, attrs)
    results = {f"diff_{n}": (node.inputs[n].dtype, node.inputs[n].dims) for n in wanted}
    return list(forward.graph.add(backward, results).outputs.values())
