"""Pooling over windows and over boxes."""

from __future__ import annotations

from collections.abc import Sequence

import primdnn as dnn
from primdnn.engine import parse
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.engine.untraced import untraced
from primdnn.functional._call import call
from primdnn.primitives.common.window import Padding, PerAxis

Boxes = TensorLike | Sequence[Sequence[float]]


_parse_max = parse.one_of(("max",))
_parse_average = parse.one_of(("avg_include_padding", "avg_exclude_padding"))


@untraced
def max_pool(
    x: TensorLike,
    kernel: PerAxis,
    *,
    algorithm: str = "max",
    strides: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """The largest value in each window. `strides` defaults to the kernel."""
    return call(
        dnn.PoolingDesc,
        {"src": x},
        out,
        post_ops,
        operands,
        algorithm=_parse_max("algorithm", algorithm),
        kernel=kernel,
        strides=strides,
        padding=padding,
        dilation=dilation,
        ceil_mode=ceil_mode,
    )


@untraced
def avg_pool(
    x: TensorLike,
    kernel: PerAxis,
    *,
    algorithm: str = "avg_include_padding",
    strides: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """The mean of each window; with `avg_exclude_padding`, of its part inside the image."""
    return call(
        dnn.PoolingDesc,
        {"src": x},
        out,
        post_ops,
        operands,
        algorithm=_parse_average("algorithm", algorithm),
        kernel=kernel,
        strides=strides,
        padding=padding,
        dilation=dilation,
        ceil_mode=ceil_mode,
    )


@untraced
def adaptive_avg_pool(
    x: TensorLike, output_size: int | Sequence[int | None], *, out: TensorLike | None = None
) -> Array:
    """The means of windows that cover `x` and give `output_size`, as in PyTorch."""
    return call(dnn.AdaptivePoolingDesc, {"src": x}, out, output_size=output_size)


@untraced
def roi_pool(
    x: TensorLike,
    rois: Boxes,
    output_size: PerAxis,
    *,
    algorithm: str = "max",
    spatial_scale: float = 1.0,
    bin_edges: str = "exact",
    out: TensorLike | None = None,
) -> Array:
    """Pools each box, a row of (batch, x1, y1, x2, y2), to (C, *output_size)."""
    return call(
        dnn.RoiPoolingDesc,
        {"src": x, "rois": rois},
        out,
        algorithm=algorithm,
        output_size=output_size,
        spatial_scale=spatial_scale,
        bin_edges=bin_edges,
    )


@untraced
def roi_align(
    x: TensorLike,
    rois: Boxes,
    output_size: PerAxis,
    *,
    algorithm: str = "avg",
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
    out: TensorLike | None = None,
) -> Array:
    """Samples each box, a row of (batch, x1, y1, x2, y2), bilinearly to (C, *output_size)."""
    return call(
        dnn.RoiAlignDesc,
        {"src": x, "rois": rois},
        out,
        algorithm=algorithm,
        output_size=output_size,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        aligned=aligned,
    )
