"""Gathers and scatters."""

from collections.abc import Sequence
from functools import reduce

from primdnn.engine import parse
from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import S64
from primdnn.graph import ops
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Size, element_count


@operator("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return ops.gather(x, indices, axis)


@operator("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return ops.gather_elements(x, indices, axis)


def _row_major_index(dims: Sequence[Size], coordinates: Sequence[Value]) -> Value:
    """Each coordinate goes through a table of offsets, which wraps a negative one and checks it."""
    offsets = [
        ops.gather(ops.arange(index.graph, size, step=element_count(dims[axis + 1 :])), index)
        for axis, (size, index) in enumerate(zip(dims, coordinates, strict=True))
    ]
    return reduce(ops.add, offsets)


def _coordinates(indices: Value) -> list[Value]:
    depth = indices.graph.concrete(indices.dims[-1])
    require(depth, "its indices are empty tuples")
    return [ops.pick(indices, -1, each) for each in range(depth)]


def _positions(x: Value, axis: int, rank: int) -> Value:
    return ops.along_axis(ops.arange(x.graph, x.dims[axis]), axis, rank)


@operator("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    batch = [_positions(indices, axis, indices.rank - 1) for axis in range(batch_dims)]
    coordinates = batch + _coordinates(indices)
    indexed, rest = x.dims[: len(coordinates)], x.dims[len(coordinates) :]
    rows = ops.reshape(x, (element_count(indexed), *rest))
    return ops.gather(rows, _row_major_index(indexed, coordinates))


def _accumulates(reduction: str) -> bool:
    require(reduction in ("none", "add"), f"its reduction is {reduction}")
    return reduction == "add"


def _scattered(x: Value, coordinates: Sequence[Value], updates: Value, reduction: str) -> Value:
    indexed, rest = x.dims[: len(coordinates)], x.dims[len(coordinates) :]
    indices = ops.reshape(_row_major_index(indexed, coordinates), [-1])
    rows = ops.reshape(x, (element_count(indexed), *rest))
    updates = ops.reshape(updates, (indices.dims[0], *rest))
    return ops.reshape(
        ops.scatter(rows, indices, updates, accumulate=_accumulates(reduction)), x.dims
    )


@operator("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return _scattered(x, _coordinates(indices), updates, reduction)


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    axis = ops.axis_of(x, axis)
    if all(
        a == b for each, (a, b) in enumerate(zip(x.dims, indices.dims, strict=True)) if each != axis
    ):
        return ops.scatter_elements(x, indices, updates, axis, accumulate=_accumulates(reduction))
    coordinates = [
        indices if each == axis else _positions(indices, each, x.rank) for each in range(x.rank)
    ]
    return _scattered(x, coordinates, updates, reduction)


@operator("TensorScatter", since=24)
def tensor_scatter(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    axis = ops.axis_of(cache, axis)
    indices = _positions(update, axis, cache.rank)
    if starts:
        indices = ops.add(indices, ops.along_axis(starts, 0, cache.rank))
    if parse.one_of(("linear", "circular"))("mode", mode) == "circular":
        indices = ops.binary(indices, cache.dims[axis], "mod")
    return ops.scatter_elements(cache, ops.broadcast_to(indices, update.dims), update, axis)


@operator("ReverseSequence", since=10)
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    times, lengths = _positions(x, time_axis, x.rank), ops.along_axis(lengths, batch_axis, x.rank)
    mirrored = ops.sub(ops.sub(lengths, 1), times)
    indices = ops.select(ops.binary(times, lengths, "lt"), mirrored, times)
    return ops.gather_elements(x, ops.broadcast_to(indices, x.dims), time_axis)


@operator("NonZero")
def non_zero(x: Value) -> Value:
    require(x.rank, "its input is a scalar")
    return ops.nonzero(x)


@operator("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    kept = ops.pick(ops.nonzero(condition), 0, 0)
    return ops.gather(ops.reshape(x, [-1]), kept) if axis is None else ops.gather(x, kept, axis)


@operator("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    (count,) = ops.sizes_in(ops.cast(depth, S64))
    indices = ops.unsqueeze(ops.cast(indices, S64), [axis])
    indices = ops.select(ops.binary(indices, 0, "lt"), ops.add(indices, count), indices)
    positions = ops.along_axis(ops.arange(indices.graph, count), axis, indices.rank)
    return ops.select(
        ops.binary(indices, positions, "eq"), ops.pick(values, 0, 1), ops.pick(values, 0, 0)
    )
