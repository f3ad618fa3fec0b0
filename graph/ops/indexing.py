"""Reading and writing at indices, padding, and tensors made from sizes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.tensor.data_type import S64, DataType
from primdnn.engine.tensor.memory import Array
from primdnn.graph import sizes
from primdnn.graph.ir import Graph, Node, Value, elements_of
from primdnn.graph.ops.base import emit, from_sizes, generated
from primdnn.graph.ops.views import axis_of, narrow, pick, reshape
from primdnn.graph.sizes import Shape, Size
from primdnn.primitives.indexing import (
    AppendDesc,
    GatherDesc,
    GatherElementsDesc,
    PadDesc,
    RotaryDesc,
    ScatterDesc,
    ScatterElementsDesc,
)


def gather(x: Value, indices: Value, axis: int = 0) -> Value:
    """NumPy's `take`. One known index is only a view."""
    axis = axis_of(x, axis)
    dims = (*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :])
    known = elements_of(indices)
    if known is not None and known.size == 1:
        return reshape(pick(x, axis, known.item()), dims)
    return emit(GatherDesc, {"src": x, "indices": indices}, x.dtype, dims, axis=axis)


def _leading_part(x: Value, indices: Value, axis: int) -> Value:
    if x.rank != indices.rank:
        raise InvalidArgumentsError(f"indices has dims {indices.dims}, but needs {x.rank} axes")
    for other in range(x.rank):
        x = x if other == axis else narrow(x, other, 0, indices.dims[other])
    return x


def gather_elements(x: Value, indices: Value, axis: int) -> Value:
    """PyTorch's `gather`, in which `indices` may be shorter than `x` on every axis."""
    axis = axis_of(x, axis)
    inputs = {"src": _leading_part(x, indices, axis), "indices": indices}
    return emit(GatherElementsDesc, inputs, x.dtype, indices.dims, axis=axis)


def scatter(
    x: Value, indices: Value, updates: Value, axis: int = 0, *, accumulate: bool = False
) -> Value:
    """`x`, with the slices at a vector of indices replaced or added to."""
    inputs = {"src": x, "indices": indices, "updates": updates}
    return emit(ScatterDesc, inputs, x.dtype, x.dims, axis=axis_of(x, axis), accumulate=accumulate)


def scatter_elements(
    x: Value, indices: Value, updates: Value, axis: int, *, accumulate: bool = False
) -> Value:
    """NumPy's `put_along_axis`, on a copy."""
    inputs = {"src": x, "indices": indices, "updates": updates}
    attrs = {"axis": axis_of(x, axis), "accumulate": accumulate}
    return emit(ScatterElementsDesc, inputs, x.dtype, x.dims, **attrs)


def append(cache: Value, starts: Value, updates: Value, length: Size) -> Value:
    """As `AppendDesc`. The result has `length` rows."""
    if cache.rank != 4:
        raise InvalidArgumentsError(f"the cache has {cache.rank} axes, but it must have 4")
    dims = (*updates.dims[:2], sizes.as_natural(length), updates.dims[3])
    rows = from_sizes(cache.graph, [cache.dims[2], dims[2]])
    inputs = {"src": cache, "starts": starts, "updates": updates, "rows": rows}
    return emit(AppendDesc, inputs, cache.dtype, dims)


def pad(
    x: Value, padding: Sequence[tuple[Size, Size]], mode: str = "constant", value: Any = 0
) -> Value:
    """NumPy's `pad`, with a pair for each axis. A negative side cuts elements off."""
    grown = tuple([(sizes.maximum(a, 0), sizes.maximum(b, 0)) for a, b in padding])

    def cropped(y: Value) -> Value:
        for axis, (before, after) in enumerate(padding):
            start, end = sizes.maximum(-before, 0), sizes.maximum(-after, 0)
            y = narrow(y, axis, start, y.dims[axis] - start - end)
        return y

    def padded(y: Value) -> Value:
        if all(sides == (0, 0) for sides in grown):
            return y
        dims = [size + before + after for size, (before, after) in zip(y.dims, grown, strict=True)]
        return emit(PadDesc, {"src": y}, y.dtype, dims, padding=grown, mode=mode, value=value)

    # A cut may reach into the constants of the other side. Other modes repeat only what is kept.
    return cropped(padded(x)) if mode == "constant" else padded(cropped(x))


def rotary(
    x: Value, cos: Value, sin: Value, positions: Value | None = None, *, interleaved: bool = False
) -> Value:
    """As `RotaryDesc`."""
    inputs = {"src": x, "cos": cos, "sin": sin, "positions": positions}
    return emit(RotaryDesc, inputs, x.dtype, x.dims, interleaved=interleaved)


def _range(count: int, start: float, step: float) -> Array:
    return start + np.arange(count) * step


def arange(
    graph: Graph, count: Size, start: Any = 0, step: Any = 1, dtype: DataType = S64
) -> Value:
    """`count` evenly spaced numbers."""
    count = sizes.as_natural(count)
    return generated(graph, _range, (count, start, step), dtype, (count,))


def on_host(
    graph: Graph,
    name: str,
    function: Callable[..., Array],
    inputs: Sequence[Value],
    arguments: tuple[Any, ...],
    dtype: DataType,
    dims: Shape,
) -> Value:
    """Calls `function(*inputs, *arguments)` in Python on each run, which ends a segment.

    A new symbol in `dims` takes the result's size.
    """
    named = {f"src{index}": value for index, value in enumerate(inputs)}
    node = Node("python", named, {"function": function, "arguments": arguments, "name": name})
    return graph.add(node, {"dst": (dtype, dims)}).result


def _nonzero(x: Array) -> Array:
    return np.argwhere(x).T


def nonzero(x: Value) -> Value:
    """The indices of the elements that are not zero, as (rank, count)."""
    if x not in x.graph.nonzeros:
        dims = (x.rank, sizes.symbol())
        x.graph.nonzeros[x] = on_host(x.graph, "nonzero", _nonzero, [x], (), S64, dims)
    return x.graph.nonzeros[x]
