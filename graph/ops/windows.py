"""The sizes that sliding windows give. The primitives check them again at planning."""

from collections.abc import Sequence
from typing import NamedTuple

from primdnn.engine.errors import invalid
from primdnn.engine.tensor.layout import Dims
from primdnn.graph import sizes
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Shape, Size
from primdnn.primitives.common.window import PerAxis, per_axis

Sides = tuple[tuple[Size, Size], ...]
# As in a descriptor, or "same_lower" for the odd element of "same" to go first.
Padding = str | int | Sequence[Size | Sequence[Size]]


class Geometry(NamedTuple):
    """A window's fields, with one entry for each spatial axis."""

    inputs: Shape
    extents: Shape
    strides: Dims
    dilation: Dims
    padding: Sides

    def outputs(self, ceil_mode: bool = False) -> Shape:
        """How many windows fit on each axis."""
        found = []
        for size, extent, stride, _, (before, after) in zip(*self, strict=True):
            count = (size + before + after - extent + ceil_mode * (stride - 1)) // stride + 1
            if ceil_mode:
                count -= 1 - sizes.less((count - 1) * stride, size + before)
            found.append(sizes.maximum(count, 0))
        return tuple(found)


def spatial_sizes(x: Value) -> Shape:
    """The dims after N and C, of which there must be 1 to 3."""
    if not 3 <= x.rank <= 5:
        raise invalid("src", x.dims, "its dims must be (N, C) and 1 to 3 spatial axes")
    return x.dims[2:]


def split_padding(total: Size, mode: str) -> tuple[Size, Size]:
    """The two sides of `total`. The odd element goes last, or first for "same_lower"."""
    half = total // 2
    return (total - half, half) if mode == "same_lower" else (half, total - half)


def geometry(
    x: Value, kernel: Sequence[Size], strides: PerAxis, dilation: PerAxis, padding: Padding
) -> Geometry:
    """Puts a window's fields into one form."""
    inputs = spatial_sizes(x)
    rank = len(inputs)
    if len(kernel) != rank:
        raise invalid("kernel", tuple(kernel), f"src has {rank} spatial axes")
    strides, dilation = per_axis("strides", strides, rank), per_axis("dilation", dilation, rank)
    extents = tuple([(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True)])
    if isinstance(padding, str):
        sides = [
            split_padding(sizes.maximum((sizes.ceil_div(n, s) - 1) * s + extent - n, 0), padding)
            for n, s, extent in zip(inputs, strides, extents, strict=True)
        ]
    else:
        each = [padding] * rank if isinstance(padding, int) else padding
        sides = [
            (side[0], side[1]) if isinstance(side, Sequence) else (side, side) for side in each
        ]
    if len(sides) != rank:
        raise invalid("padding", padding, f"it needs an entry for each of {rank} spatial axes")
    return Geometry(inputs, extents, strides, dilation, tuple(sides))
