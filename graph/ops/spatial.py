"""Pooling, resizing and the operators on boxes."""

from collections.abc import Sequence
from typing import Any

from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.tensor.data_type import USUAL_TYPES
from primdnn.graph import sizes
from primdnn.graph.ir import Value
from primdnn.graph.ops.base import emit
from primdnn.graph.ops.elementwise import require_float
from primdnn.graph.ops.windows import Padding, geometry, spatial_sizes
from primdnn.graph.sizes import Size
from primdnn.primitives.common.window import PerAxis
from primdnn.primitives.pooling import PoolingDesc
from primdnn.primitives.resampling import ResamplingDesc


def _check_image(x: Value) -> None:
    if x.dtype not in USUAL_TYPES or x.rank > 5:
        raise UnimplementedError(f"it takes no {x.dtype} tensor with {x.rank} axes")


def pooling(
    x: Value,
    algorithm: str,
    kernel: Sequence[Size],
    *,
    strides: PerAxis,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> Value:
    """As `PoolingDesc`."""
    _check_image(x)
    window = geometry(x, kernel, strides, dilation, padding)
    return emit(
        PoolingDesc,
        {"src": x},
        x.dtype,
        (*x.dims[:2], *window.outputs(ceil_mode)),
        algorithm=algorithm,
        kernel=tuple(kernel),
        strides=window.strides,
        padding=window.padding,
        dilation=window.dilation,
        ceil_mode=ceil_mode,
    )


def resampling(x: Value, algorithm: str, output_size: Sequence[Size], **options: Any) -> Value:
    """As `ResamplingDesc`, whose other fields are `options`."""
    _check_image(x)
    if algorithm != "nearest":
        require_float(x)
    spatial_sizes(x)
    outputs = tuple(map(sizes.as_natural, output_size))
    attrs = {"algorithm": algorithm, "output_size": outputs, **options}
    return emit(ResamplingDesc, {"src": x}, x.dtype, (*x.dims[:2], *outputs), **attrs)


def roi(
    descriptor: type[Descriptor], x: Value, rois: Value, output_size: Sequence[int], **options: Any
) -> Value:
    """As `RoiPoolingDesc` or `RoiAlignDesc`, whose other fields are `options`."""
    dims = (rois.dims[0], x.dims[1], *output_size)
    inputs = {"src": x, "rois": rois}
    return emit(descriptor, inputs, x.dtype, dims, output_size=tuple(output_size), **options)
