"""A source seen through windows, and its packing into words."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from primdnn.engine.jobs.program import Fault, Program, Ref, Tensor
from primdnn.engine.tensor.data_type import U8, DataType
from primdnn.engine.tensor.layout import Dims, ceil_div
from primdnn.primitives.common.product.guard import Guard, guarded
from primdnn.primitives.common.product.panels import Word
from primdnn.primitives.common.window import NO_AXIS, Window, as_3d, as_5d, without_unit_axes

PACK_BLOCK_BYTES = 32 << 10


class Image(NamedTuple):
    """C's `struct image`. `channels` are per group, and strides count bytes."""

    at: Ref
    dtype: DataType
    channels: int
    strides: Dims
    windows: tuple[Window, ...]
    images: int
    groups: int
    group_stride: int

    @classmethod
    def of(cls, tensor: Tensor, windows: Sequence[Window], groups: int = 1) -> "Image":
        """An activation with dims (N, C, spatial...), under three windows."""
        dtype, (images, channels) = tensor.desc.dtype, tensor.desc.dims[:2]
        n, c, d, h, w = [stride * dtype.size for stride in as_5d(tensor.strides)]
        c = c if channels > 1 else dtype.size
        channels //= groups
        strides = (n, c, d, h, w)
        return cls(
            tensor.at, dtype, channels, strides, tuple(windows), images, groups, channels * c
        )

    @classmethod
    def pointwise(cls, tensor: Tensor, groups: int = 1) -> "Image":
        """Each pixel of an activation, once."""
        return cls.of(tensor, as_3d([Window(n, n, 1) for n in tensor.dims[2:]]), groups)

    @property
    def pixels(self) -> int:
        """The output pixels of all the images."""
        d, h, w = self.windows
        return self.images * d.output * h.output * w.output

    @property
    def taps(self) -> int:
        """The taps of a window."""
        d, h, w = self.windows
        return d.kernel * h.kernel * w.kernel

    @property
    def is_padded(self) -> bool:
        """Whether any tap falls outside the image."""
        d, h, w = self.windows
        return w.is_padded or h.is_padded or d.is_padded

    def with_merged_taps(self, word: Word) -> "Image":
        """With each line of a window as one tap, if its elements follow each other in memory."""
        *outer, w = self.windows
        gapless = self.strides[4] == self.channels * self.strides[1]
        if w.kernel == 1 or w.dilation > 1 or w.is_padded or not gapless:
            return self
        if self.channels % word.elements:
            return self
        return self._replace(
            channels=self.channels * w.kernel, windows=(*outer, w._replace(kernel=1))
        )

    def without_unit_axes(self, count: int) -> "Image":
        """Without its last `count` axes, which have one pixel and one tap."""
        if not count:
            return self
        strides = self.strides[:2] + without_unit_axes(self.strides[2:], count, 0)
        return self._replace(
            strides=strides, windows=without_unit_axes(self.windows, count, NO_AXIS)
        )

    def subsampled(self) -> "Image":
        """Without the pixels that a strided window of one tap passes over."""
        strides, windows = list(self.strides), list(self.windows)
        for axis, w in enumerate(self.windows):
            if w.kernel == 1 and w.stride > 1 and w.output > 1 and not w.before and not w.is_padded:
                strides[2 + axis] *= w.stride
                windows[axis] = Window(w.output, w.output, 1)
        return self._replace(strides=tuple(strides), windows=tuple(windows))

    def struct(self) -> tuple[Any, ...]:
        """C's `struct image`."""
        return (self.at, self.dtype.code, self.channels, self.strides, self.windows)


def padded_sizes(windows: Sequence[Window]) -> Dims:
    """The part of each axis that the windows cover, padding included."""
    return tuple([(w.output - 1) * w.stride + w.extent for w in windows])


def pack_source(
    program: Program,
    src: Image,
    word: Word,
    zero_point: Ref,
    *,
    pad: bool,
    pixel_bytes: int = 0,
    guard: Guard | None = None,
) -> Image:
    """Copies a source into shared scratch as words, with its padding if `pad`.

    Pixels are `pixel_bytes` apart, by default just the words that they take. If that is no whole
    number of words, each line of a window becomes one tap, which may end in the next pixel's data.
    """
    src = src.subsampled()
    windows = src.windows
    sizes = padded_sizes(windows) if pad else tuple([w.input for w in windows])
    depth = word.count(src.channels)
    x = pixel_bytes or 4 * src.groups * depth
    lines = src.images * sizes[0] * sizes[1]
    at = program.book("packed source", lines * sizes[2] * x + 3 * bool(x % 4))
    copied = [
        Window(w.input, n, 1, before=w.before * pad) for w, n in zip(windows, sizes, strict=True)
    ]
    block = max(1, PACK_BLOCK_BYTES // max(1, x))
    params = {
        "src": src._replace(windows=tuple(copied)).struct(),
        "dst": at,
        "zero_point": zero_point,
        "word": word.code,
        "groups": src.groups,
        "depth": depth,
        "block_pixels": block,
        "pixel_bytes": x,
    }
    cycles = lines * sizes[2] * x / 8
    bands = ceil_div(sizes[1], max(1, block // 8 // max(1, sizes[2])))
    items = src.images * sizes[0] * bands * ceil_div(sizes[2], block)
    program.add_job(*guarded(guard, "pack_source", params), items=items, cycles=cycles)

    if pad:
        windows = tuple([Window(n, *w[1:5]) for w, n in zip(windows, sizes, strict=True)])
    if x % 4:
        depth = word.count(src.channels * windows[2].kernel)
        windows = (*windows[:2], windows[2]._replace(kernel=1))
    strides = (x * prod(sizes), 4 // word.elements, x * sizes[1] * sizes[2], x * sizes[2], x)
    dtype = word.native or src.dtype
    channels = depth * word.elements
    return Image(at, dtype, channels, strides, windows, src.images, src.groups, 4 * depth)


def add_zero_point_check(program: Program, name: str, dtype: DataType) -> None:
    """Padding is stored as the zero point, so that must be a code of the source's type."""
    low = 0 if dtype is U8 else -128

    def describe(fault: Fault) -> str:
        return f"{name} is {fault.item}, but it must be a code of {dtype}: {low} to {low + 255}"

    params = {"zero_point": program.ref(name), "low": low, "high": low + 255}
    program.add_job("check_zero_point", params, items=1, cycles=0, describe_fault=describe)
