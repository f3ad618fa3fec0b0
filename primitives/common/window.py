"""The geometry of a sliding window, which convolution and pooling share."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from primdnn.engine import parse
from primdnn.engine.errors import InvalidArgumentsError, invalid, shown
from primdnn.engine.jobs.program import Tensor
from primdnn.engine.tensor.layout import Dims, ceil_div
from primdnn.engine.tensor.memory_desc import MemoryDesc

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]
T = TypeVar("T")

# The largest kernel, stride, dilation and padding. Products of two then fit in 64 bits.
MAX_WINDOW_VALUE = (1 << 31) - 1
_parse_sides = parse.tuple_of(parse.integer_or_integers)


class Window(NamedTuple):
    """C's `struct window`, for one axis.

    Tap k of output o reads input `o * stride - before + k * dilation`.
    """

    input: int
    output: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def extent(self) -> int:
        """The distance that the taps cover."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overlap(self) -> int:
        """The most windows that read one input."""
        return min(self.kernel, self.output, ceil_div(self.extent, self.stride))

    @property
    def is_padded(self) -> bool:
        """Whether any tap falls outside the input."""
        end = (self.output - 1) * self.stride + self.extent - self.before
        return self.before > 0 or end > self.input


# The window of an axis that a tensor does not have.
NO_AXIS = Window(1, 1, 1)


def parse_padding(name: str, value: Any) -> int | str | tuple[int | tuple[int, ...], ...]:
    """An int, "same" or "valid", or for each axis an int or a (before, after) pair."""
    if isinstance(value, str):
        if value not in ("same", "valid"):
            raise invalid(name, value, "it must be 'same', 'valid' or integers")
        return "same" if value == "same" else 0
    if not parse.is_sequence(value):
        return parse.integer(name, value)
    axes = _parse_sides(name, value)
    for axis in axes:
        if isinstance(axis, tuple) and len(axis) != 2:
            raise invalid(name, value, "each axis takes an int or a (before, after) pair")
    return axes


def spatial_dims(name: str, desc: MemoryDesc) -> Dims:
    """The dims after N and C, of which there must be 1 to 3."""
    if not 3 <= len(desc.dims) <= 5:
        raise InvalidArgumentsError(
            f"{name} has dims {shown(desc.dims)}, but it needs (N, C) and 1 to 3 spatial axes"
        )
    return desc.dims[2:]


def per_axis(name: str, value: PerAxis, rank: int, lowest: int = 1) -> Dims:
    """One value for each spatial axis."""
    each = (value,) * rank if isinstance(value, int) else tuple(value)
    if len(each) != rank:
        raise invalid(name, value, f"it needs an int, or one for each of {rank} spatial axes")
    if min(each) < lowest or max(each) > MAX_WINDOW_VALUE:
        raise invalid(name, value, f"each must be from {lowest} to {MAX_WINDOW_VALUE}")
    return each


def _unsized(
    inputs: Dims,
    kernel: PerAxis,
    strides: PerAxis,
    dilation: PerAxis,
    padding: Padding,
    overhangs: Dims | None = None,
) -> list[tuple[int, ...]]:
    """For each axis, the fields of its window other than `output`.

    A deconvolution gives its output padding as `overhangs`. "same" pads just enough for the larger
    size to be the smaller times the stride, or for that to be the next multiple. An odd element of
    it goes after.
    """
    rank = len(inputs)
    sides: Sequence[Any] = (padding,) * rank if isinstance(padding, int | str) else padding
    if len(sides) != rank:
        raise invalid("padding", padding, f"it needs an int, or an entry for each of {rank} axes")
    found: list[tuple[int, ...]] = []
    for size, taps, stride, gap, side in zip(
        inputs,
        per_axis("kernel", kernel, rank),
        per_axis("strides", strides, rank),
        per_axis("dilation", dilation, rank),
        sides,
        strict=True,
    ):
        if side == "same":
            total = (taps - 1) * gap + 1 - stride
            total = total + overhangs[len(found)] if overhangs else max(0, total + -size % stride)
            before = max(0, total // 2)
            after = total - before
        else:
            before, after = (side, side) if isinstance(side, int) else side
        if before < 0 or after < -stride or max(before, after) > MAX_WINDOW_VALUE:
            rule = f"before must be at least 0, after at least minus the stride ({stride})"
            raise invalid("padding", padding, f"{rule}, and both at most {MAX_WINDOW_VALUE}")
        found.append((size, taps, stride, gap, before, after))
    return found


@lru_cache(maxsize=64)
def sliding_windows(
    inputs: Dims,
    kernel: PerAxis,
    strides: PerAxis,
    dilation: PerAxis,
    padding: Padding,
    *,
    ceil_mode: bool = False,
) -> tuple[Window, ...]:
    """Checks the geometry and finds the size of each output axis, as PyTorch does."""
    found = []
    for axis, fields in enumerate(_unsized(inputs, kernel, strides, dilation, padding)):
        size, taps, stride, gap, before, after = fields
        padded, extent = size + before + after, (taps - 1) * gap + 1
        output = (padded - extent + (stride - 1 if ceil_mode else 0)) // stride + 1
        if ceil_mode and (output - 1) * stride >= size + before:
            output -= 1
        if output < 1 and size > 0:
            raise InvalidArgumentsError(
                f"no window fits spatial axis {axis}: a kernel of {taps} with dilation "
                f"{gap} spans {extent}, but src with its padding has {padded}"
            )
        found.append(Window(size, max(output, 0), taps, stride, gap, before, after))
    return tuple(found)


def transposed_windows(
    outputs: Dims,
    kernel: PerAxis,
    strides: PerAxis,
    dilation: PerAxis,
    padding: Padding,
    output_padding: PerAxis,
) -> tuple[Window, ...]:
    """The windows of the convolution that gives `outputs`, and whose adjoint is a deconvolution."""
    extras = per_axis("output_padding", output_padding, len(outputs), lowest=0)
    found = []
    axes = _unsized(outputs, kernel, strides, dilation, padding, extras)
    for (output, *fields), extra in zip(axes, extras, strict=True):
        w = Window(0, output, *fields)
        if extra >= max(w.stride, w.dilation):
            raise invalid("output_padding", output_padding, "it must be below stride or dilation")
        size = (output - 1) * w.stride + w.extent - w.before - w.after + extra
        if size < 1 and output > 0:
            raise invalid("padding", padding, f"it leaves an output of size {size}")
        found.append(w._replace(input=max(size, 0) if output else 0))
    return tuple(found)


def as_3d(windows: Sequence[Window]) -> tuple[Window, ...]:
    """Kernels always see depth, height and width."""
    return (NO_AXIS,) * (3 - len(windows)) + tuple(windows)


def without_unit_axes(per_axis: Sequence[T], count: int, filler: T) -> tuple[T, ...]:
    """Depth, height and width, less the last `count`, so that a longer axis becomes the width."""
    return (filler,) * count + tuple(per_axis[: 3 - count])


def as_5d(per_dim: Dims, filler: int = 0) -> Dims:
    """Dims or strides as (N, C, D, H, W)."""
    return per_dim[:2] + (filler,) * (5 - len(per_dim)) + per_dim[2:]


def struct_5d(tensor: Tensor) -> tuple[Any, ...]:
    """C's `struct tensor`, as (N, C, D, H, W)."""
    return (tensor.at, tensor.dtype.code, 5, as_5d(tensor.dims, 1), as_5d(tensor.strides))
