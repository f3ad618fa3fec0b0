"""Operators that move elements, or only see them in another shape."""

from collections.abc import Sequence
from math import prod
from typing import Any

from primdnn.engine import parse
from primdnn.engine.errors import invalid
from primdnn.engine.tensor.data_type import S64
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Size, element_count

Ints = tuple[int, ...]


@operator("Identity")
def identity(x: Any) -> Any:
    return x


@operator("Shape")
def shape(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return ops.from_sizes(x.graph, x.dims[start:end])


@operator("Size")
def size(x: Value) -> Value:
    return ops.from_sizes(x.graph, [element_count(x.dims)], S64, ())


def _reshaped_size(axis: int, allow_zero: int, rank: int, *numbers: int) -> int:
    """One size of a reshape's result, from the input's `rank` sizes and then the target's."""
    given = numbers[:rank]
    target = [
        given[i] if not (n or allow_zero) and i < rank else n for i, n in enumerate(numbers[rank:])
    ]
    rest = prod(size for size in target if size != -1)
    if min(target) < -1 or target.count(-1) > 1 or (-1 in target and not rest):
        raise invalid("shape", numbers[rank:], f"it must hold exactly the elements of {given}")
    return prod(given) // rest if target[axis] == -1 else target[axis]


@operator("Reshape", since=5)
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    target = ops.sizes_in(shape)
    dims = [x.dims[axis] if n == 0 and not allowzero else n for axis, n in enumerate(target)]
    for axis, size in enumerate(target):
        if not isinstance(size, int) and not sizes.is_natural(size):
            arguments = (axis, allowzero, x.rank, *x.dims, *target)
            dims[axis] = sizes.apply(_reshaped_size, *arguments, natural=True)
    return ops.reshape(x, dims)


@operator("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    return ops.flatten(x, axis if axis == x.rank else ops.axis_of(x, axis))


@operator("Squeeze")
def squeeze(x: Value, given: Value | None = None, *, axes: Sequence[int] = ()) -> Value:
    axes = axes if given is None else ops.numbers_in(given)
    ones = (axis for axis, size in enumerate(x.dims) if x.graph.concrete(sizes.equal(size, 1)))
    return ops.squeeze(x, sorted({ops.axis_of(x, axis) for axis in axes or ones}))


@operator("Unsqueeze")
def unsqueeze(x: Value, given: Value | None = None, *, axes: Ints = ()) -> Value:
    return ops.unsqueeze(x, axes if given is None else ops.numbers_in(given))


@operator("Transpose")
def transpose(x: Value, *, perm: Ints | None = None) -> Value:
    return ops.transpose(x, perm)


@operator("Slice", since=10)
def slice_(
    x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    named, strides = (ops.numbers_in(each) if each else [] for each in (axes, steps))
    return _sliced(x, ops.sizes_in(starts), ops.sizes_in(ends), named, strides)


@operator("Slice")
def slice_by_attributes(x: Value, *, starts: Ints, ends: Ints, axes: Ints = ()) -> Value:
    return _sliced(x, starts, ends, axes, None)


def _sliced(
    x: Value,
    starts: Sequence[Size],
    ends: Sequence[Size],
    axes: Sequence[int] | None,
    steps: Sequence[int] | None,
) -> Value:
    axes = parse.distinct_axes("axes", tuple(axes or range(len(starts))), x.rank)
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        # Going backwards from before the first element, ONNX starts at it, and Python takes none.
        if step < 0 and not sizes.is_natural(start):
            start = sizes.maximum(start, -sizes.maximum(x.dims[axis], 1))
        x = ops.slice_axis(x, axis, start, end, step)
    return x


@operator("Split", since=2)
def split(
    x: Value,
    given: Value | None = None,
    *,
    outputs: int,
    axis: int = 0,
    split: Ints = (),
    num_outputs: int = 0,
) -> list[Value]:
    length = x.dims[ops.axis_of(x, axis)]
    lengths: Sequence[Size] = split if given is None else ops.sizes_in(given)
    if not lengths:
        count = num_outputs or outputs
        each = sizes.ceil_div(length, count)
        lengths = [each] * (count - 1) + [length - each * (count - 1)]
    if sizes.equal(sum(lengths), length) == 0:
        raise invalid("split", tuple(lengths), f"it must add up to {length}")
    return ops.split(x, axis, lengths)


@operator("Concat")
def concat(*srcs: Value, axis: int = 1) -> Value:
    return ops.concat(srcs, axis)


@operator("Expand")
def expand(x: Value, shape: Value) -> Value:
    target = tuple(map(sizes.as_natural, ops.sizes_in(shape)))
    return ops.broadcast_to(x, sizes.broadcast_shapes(x.dims, target))


@operator("Tile", since=6)
def tile(x: Value, repeats: Value) -> Value:
    return ops.tile(x, ops.sizes_in(repeats))


@operator("Pad", since=11)
def pad(
    x: Value,
    pads: Value,
    value: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    fill = ops.numbers_in(value) if value else []
    named = range(x.rank) if axes is None else ops.numbers_in(axes)
    return _padded(x, ops.sizes_in(pads), named, mode, fill[0] if fill else 0)


@operator("Pad", since=2)
def pad_by_attributes(x: Value, *, pads: Ints, mode: str = "constant", value: float = 0) -> Value:
    return _padded(x, pads, range(x.rank), mode, value)


def _padded(x: Value, pads: Sequence[Size], axes: Sequence[int], mode: str, value: float) -> Value:
    if len(pads) != 2 * len(axes):
        raise invalid("pads", tuple(pads), f"it needs two values for each of {len(axes)} axes")
    padding: list[tuple[Size, Size]] = [(0, 0)] * x.rank
    for index, axis in enumerate(axes):
        padding[ops.axis_of(x, axis)] = (pads[index], pads[index + len(axes)])
    return ops.pad(x, padding, mode, value)


@operator("CenterCropPad", since=18)
def center_crop_pad(x: Value, shape: Value, *, axes: Sequence[int] = ()) -> Value:
    """An odd element is added or removed at the end."""
    padding: list[tuple[Size, Size]] = [(0, 0)] * x.rank
    for axis, size in zip(axes or range(x.rank), ops.sizes_in(shape), strict=True):
        growth = size - x.dims[ops.axis_of(x, axis)]
        before = sizes.maximum(growth, 0) // 2 - sizes.maximum(-growth, 0) // 2
        padding[axis] = (before, growth - before)
    return ops.pad(x, padding)


@operator("Trilu")
def trilu(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    rows, cols = (ops.arange(x.graph, size) for size in x.dims[-2:])
    diagonal = ops.unsqueeze(rows if k is None else ops.add(rows, ops.reshape(k, ())), [1])
    return ops.select(ops.binary(cols, diagonal, "ge" if upper else "le"), x, 0)


@operator("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    n, c, h, w = x.dims
    k, channels = blocksize, c // blocksize**2
    if parse.one_of(("DCR", "CRD"))("mode", mode) == "DCR":
        blocks = ops.transpose(ops.reshape(x, (n, k, k, channels, h, w)), (0, 4, 1, 5, 2, 3))
    else:
        blocks = ops.transpose(ops.reshape(x, (n, channels, k, k, h, w)), (0, 4, 2, 5, 3, 1))
    # Channels last is what a convolution after it reads fastest.
    return ops.move_axis(ops.reshape(blocks, (n, h * k, w * k, channels)), -1, 1)


@operator("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    n, c, h, w = x.dims
    k, is_dcr = blocksize, parse.one_of(("DCR", "CRD"))("mode", mode) == "DCR"
    blocks = ops.reshape(x, (n, c, h // k, k, w // k, k))
    blocks = ops.transpose(blocks, (0, 2, 4, 3, 5, 1) if is_dcr else (0, 2, 4, 1, 3, 5))
    return ops.move_axis(ops.reshape(blocks, (n, h // k, w // k, c * k * k)), -1, 1)
