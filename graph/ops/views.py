"""Views, which move nothing, and the copies that join or duplicate tensors."""

from collections.abc import Sequence
from typing import Any

from primdnn.engine import parse
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.tensor.layout import reshaped_strides
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.graph import sizes
from primdnn.graph.ir import SMALL, Node, Value
from primdnn.graph.ops.base import constant, emit, emit_node, static
from primdnn.graph.shape_arithmetic import view_of
from primdnn.graph.sizes import Shape, Size, element_count, is_static
from primdnn.primitives.concat import ConcatDesc
from primdnn.primitives.reorder import ReorderDesc

# A concat of more inputs is done in rounds, since a primitive has a limit on its arguments.
_MAX_JOINED = 1024


def axis_of(x: Value, axis: int) -> int:
    """An axis of `x`, counted from the end if negative."""
    return parse.axis_of("axis", axis, x.rank)


def _view(kind: str, x: Value, dims: Shape, **attrs: Any) -> Value:
    node, array = Node(kind, {"src": x}, attrs), x.array
    if array is not None and is_static((dims, *attrs.values())):
        desc = MemoryDesc.from_array(array)
        # A reshape that NumPy would have to copy must not make a small constant huge.
        if (
            kind != "view_reshape"
            or array.size <= max(SMALL, desc.nbytes)
            or reshaped_strides(desc.dims, desc.placement, static(dims)) is not None
        ):
            return constant(x.graph, view_of(node, array, static(dims)))
    return emit_node(node, x.dtype, dims)


def reshape(x: Value, dims: Sequence[Size]) -> Value:
    """The same elements in row-major order. One size may be -1."""
    dims, count = tuple(dims), element_count(x.dims)
    if dims.count(-1) == 1:
        known = element_count([size for size in dims if size != -1])
        if known != 0:
            dims = tuple([sizes.exact_div(count, known) if s == -1 else s for s in dims])
    is_negative = any(isinstance(size, int) and size < 0 for size in dims)
    if is_negative or (is_static((dims, count)) and element_count(dims) != count):
        raise invalid("shape", dims, f"it must hold exactly the elements of {x.dims}")
    if x.node.kind == "view_reshape":
        x = x.node.inputs["src"]
    dims = tuple(map(sizes.as_natural, dims))
    return x if dims == x.dims else _view("view_reshape", x, dims)


def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    """Axis i of the result is `axes[i]`. None reverses them."""
    given = tuple(reversed(range(x.rank)) if axes is None else axes)
    order = parse.distinct_axes("axes", given, x.rank)
    if len(order) != x.rank:
        raise invalid("axes", given, f"each of {x.rank} axes must be named once")
    if x.node.kind == "view_transpose":
        x, order = x.node.inputs["src"], tuple([x.node.attrs["axes"][axis] for axis in order])
    if order == tuple(range(x.rank)):
        return x
    return _view("view_transpose", x, tuple([x.dims[axis] for axis in order]), axes=order)


def move_axis(x: Value, source: int, target: int) -> Value:
    """One axis moved, with the others in their order."""
    source = axis_of(x, source)
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(axis_of(x, target), source)
    return transpose(x, order)


def swap_last(x: Value) -> Value:
    """Each matrix transposed."""
    return move_axis(x, -1, -2)


def narrow(x: Value, axis: int, start: Size, count: Size, step: Size = 1) -> Value:
    """`count` elements of one axis, `step` apart. They must all exist."""
    axis = axis_of(x, axis)
    if (start, count, step) == (0, x.dims[axis], 1):
        return x
    if is_static((start, count, step, x.dims[axis])) and count != 0:
        first, last, length = static((start, start + (count - 1) * step, x.dims[axis]))
        if not (0 <= first < length and 0 <= last < length):
            raise InvalidArgumentsError(f"elements {first} to {last} leave an axis of {length}")
    starts: list[Size] = [0] * x.rank
    steps: list[Size] = [1] * x.rank
    starts[axis], steps[axis] = start, step
    dims = (*x.dims[:axis], sizes.as_natural(count), *x.dims[axis + 1 :])
    return _view("view_slice", x, dims, starts=tuple(starts), steps=tuple(steps))


def _clamped_index(index: Size, length: Size, lowest: int, highest: Size) -> Size:
    if isinstance(index, int) and index < -(1 << 47):
        return lowest
    index += sizes.less(index, 0) * length
    return sizes.minimum(sizes.maximum(index, lowest), highest)


def slice_axis(x: Value, axis: int, start: Size | None, stop: Size | None, step: int = 1) -> Value:
    """Python's slice of one axis."""
    length = x.dims[axis_of(x, axis)]
    if step == 0:
        raise invalid("step", step, "it may not be zero")
    lowest, highest = (0, length) if step > 0 else (-1, length - 1)
    first, end = (lowest, highest)[:: 1 if step > 0 else -1]
    if start is not None:
        first = _clamped_index(start, length, lowest, highest)
    if stop is not None:
        end = _clamped_index(stop, length, lowest, highest)
    span = sizes.maximum(end - first if step > 0 else first - end, 0)
    count = sizes.ceil_div(span, abs(step))
    return narrow(x, axis, first if count != 0 else 0, count, step if count not in (0, 1) else 1)


def pick(x: Value, axis: int, index: Size) -> Value:
    """One position on an axis, which then disappears."""
    length = x.dims[axis_of(x, axis)]
    return squeeze(narrow(x, axis, index + sizes.less(index, 0) * length, 1), [axis])


def split(x: Value, axis: int, lengths: Sequence[Size]) -> list[Value]:
    """Neighbouring parts of an axis."""
    parts = []
    start: Size = 0
    for length in lengths:
        parts.append(narrow(x, axis, start, length))
        start += length
    return parts


def broadcast_to(x: Value, dims: Sequence[Size]) -> Value:
    """Stretched as in NumPy."""
    dims = tuple(map(sizes.as_natural, dims))
    pairs = zip(reversed(x.dims), reversed(dims), strict=False)
    if x.rank > len(dims) or any(is_static((a, b)) and a not in (1, b) for a, b in pairs):
        raise InvalidArgumentsError(f"dims {x.dims} do not broadcast to {dims}")
    return x if dims == x.dims else _view("view_broadcast", x, dims)


def squeeze(x: Value, axes: Sequence[int]) -> Value:
    """Without these axes, which have size 1."""
    dropped = parse.distinct_axes("axes", tuple(axes), x.rank)
    if any(isinstance(x.dims[axis], int) and x.dims[axis] != 1 for axis in dropped):
        raise invalid("axes", tuple(axes), f"each must have size 1 in {x.dims}")
    return reshape(x, [size for axis, size in enumerate(x.dims) if axis not in dropped])


def unsqueeze(x: Value, axes: Sequence[int]) -> Value:
    """With axes of size 1 at these places of the result."""
    rank, rest = x.rank + len(axes), iter(x.dims)
    added = parse.distinct_axes("axes", tuple(axes), rank)
    return reshape(x, [1 if axis in added else next(rest) for axis in range(rank)])


def flatten(x: Value, axis: int) -> Value:
    """A matrix whose columns are `axis` and all the axes after it."""
    return reshape(x, (element_count(x.dims[:axis]), element_count(x.dims[axis:])))


def along_axis(vector: Value, axis: int, rank: int) -> Value:
    """A vector with dims that broadcast along one axis of a tensor of this rank."""
    return reshape(vector, (-1,) + (1,) * (rank - 1 - axis % rank)) if vector.rank else vector


def tile(x: Value, counts: Sequence[Size]) -> Value:
    """NumPy's `tile`, with a count for each axis."""
    for axis, (size, count) in enumerate(zip(x.dims, counts, strict=True)):
        before, after = x.dims[:axis], x.dims[axis + 1 :]
        if count != 1:
            repeated = broadcast_to(unsqueeze(x, [axis]), (*before, count, size, *after))
            x = reshape(repeated, (*before, repeated.dims[axis] * size, *after))
    return x


def copy(x: Value) -> Value:
    """The same elements in memory of their own."""
    return emit(ReorderDesc, {"src": x}, x.dtype, x.dims)


def concat(srcs: Sequence[Value], axis: int) -> Value:
    """Tensors of one rank, joined along an axis."""
    axis = axis_of(srcs[0], axis)
    if any(src.rank != srcs[0].rank for src in srcs):
        raise InvalidArgumentsError(f"dims {[src.dims for src in srcs]} must have one rank")
    srcs = [src for src in srcs if src.dims[axis] != 0] or srcs[:1]
    if len(srcs) > _MAX_JOINED:
        rounds = range(0, len(srcs), _MAX_JOINED)
        return concat([concat(srcs[i : i + _MAX_JOINED], axis) for i in rounds], axis)
    if len(srcs) == 1:
        return srcs[0]
    by_axis = zip(*(src.dims for src in srcs), strict=True)
    dims = [next((size for size in each if isinstance(size, int)), each[0]) for each in by_axis]
    dims[axis] = sum(src.dims[axis] for src in srcs)
    inputs = {f"src{index}": src for index, src in enumerate(srcs)}
    return emit(ConcatDesc, inputs, srcs[0].dtype, dims, axis=axis)


def view_like(view: Node, x: Value) -> Value:
    """The same view of another tensor, which has the dims of the one that it views now."""
    return _view(view.kind, x, view.result.dims, **view.attrs)
