"""One call on arrays, for every forward primitive.

Each function takes NumPy arrays or CPU DLPack tensors with any strides, the keywords of its
descriptor, and `out=`, whose layout and type it respects. It returns a NumPy array, in whichever
layout was fastest. Weights are packed on each call: `prepare` is for a layer that runs many times.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import primdnn as dnn
from primdnn._call import as_array, call
from primdnn.engine import parse
from primdnn.engine.tensor.data_type import DataTypeLike
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.primitives.common.window import Padding, PerAxis

__all__ = [
    "attention",
    "avg_pool",
    "batch_norm",
    "binary",
    "concat",
    "conv",
    "deconv",
    "eltwise",
    "group_norm",
    "inner_product",
    "layer_norm",
    "matmul",
    "max_pool",
    "reduction",
    "reorder",
    "resampling",
    "reshape",
    "roi_align",
    "roi_pool",
    "softmax",
    "sum",
    "transpose",
]

Boxes = TensorLike | Sequence[Sequence[float]]


def conv(
    x: TensorLike,
    w: TensorLike,
    b: TensorLike | None = None,
    *,
    bias: TensorLike | None = None,
    strides: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: str = "auto",
    out: TensorLike | None = None,
) -> Array:
    """Convolves `x` (N, IC, spatial...) with `w` (OC, IC / groups, kernel...), and adds `b`."""
    return call(
        dnn.ConvolutionDesc,
        _layer_tensors(x, w, b, bias),
        out,
        strides=strides,
        padding=padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
    )


def deconv(
    x: TensorLike,
    w: TensorLike,
    b: TensorLike | None = None,
    *,
    bias: TensorLike | None = None,
    strides: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: str = "auto",
    out: TensorLike | None = None,
) -> Array:
    """The transposed convolution of `x` with `w` (IC, OC / groups, kernel...), plus `b`."""
    return call(
        dnn.DeconvolutionDesc,
        _layer_tensors(x, w, b, bias),
        out,
        strides=strides,
        padding=padding,
        output_padding=output_padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
    )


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
) -> Array:
    """The largest value in each window. `strides` defaults to the kernel."""
    return call(
        dnn.PoolingDesc,
        {"src": x},
        out,
        algorithm=_parse_max("algorithm", algorithm),
        kernel=kernel,
        strides=strides,
        padding=padding,
        dilation=dilation,
        ceil_mode=ceil_mode,
    )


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
) -> Array:
    """The mean of each window; with `avg_exclude_padding`, of its part inside the image."""
    return call(
        dnn.PoolingDesc,
        {"src": x},
        out,
        algorithm=_parse_average("algorithm", algorithm),
        kernel=kernel,
        strides=strides,
        padding=padding,
        dilation=dilation,
        ceil_mode=ceil_mode,
    )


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


def reorder(
    x: TensorLike,
    *,
    dtype: DataTypeLike | None = None,
    layout: str | None = None,
    out: TensorLike | None = None,
) -> Array:
    """A copy in another type and plain layout, row-major by default. Integers saturate."""
    return call(_reorder_desc, {"src": x}, out, dtype=dtype, layout=layout)


def transpose(
    x: TensorLike, axes: Sequence[int] | None = None, *, out: TensorLike | None = None
) -> Array:
    """A copy whose axis i is `axes[i]` of `x`. None reverses them."""
    return call(dnn.TransposeDesc, {"src": x}, out, axes=axes)


def reshape(x: TensorLike, shape: Sequence[int], *, out: TensorLike | None = None) -> Array:
    """A copy with the same elements in row-major order. One size may be -1."""
    return call(dnn.ReshapeDesc, {"src": x}, out, shape=shape)


def matmul(
    x: TensorLike,
    w: TensorLike,
    b: TensorLike | None = None,
    *,
    bias: TensorLike | None = None,
    out: TensorLike | None = None,
) -> Array:
    """`x @ w + b`, with batch axes and `b` broadcast as in NumPy."""
    return call(dnn.MatmulDesc, _layer_tensors(x, w, b, bias), out)


def inner_product(
    x: TensorLike,
    w: TensorLike,
    b: TensorLike | None = None,
    *,
    bias: TensorLike | None = None,
    out: TensorLike | None = None,
) -> Array:
    """A fully connected layer: `x` (N, IC, spatial...) by `w` (OC, IC, spatial...), plus `b`."""
    return call(dnn.InnerProductDesc, _layer_tensors(x, w, b, bias), out)


def eltwise(
    x: TensorLike,
    algorithm: str,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    out: TensorLike | None = None,
) -> Array:
    """An activation by oneDNN's name for it, such as `relu`, `gelu_erf` or `clip`."""
    return call(dnn.EltwiseDesc, {"src": x}, out, algorithm=algorithm, alpha=alpha, beta=beta)


def binary(
    x: TensorLike | float, y: TensorLike | float, algorithm: str, *, out: TensorLike | None = None
) -> Array:
    """`add`, `mul`, `max`, `ge` and the like, broadcast as in NumPy."""
    return call(dnn.BinaryDesc, {"src0": x, "src1": y}, out, algorithm=algorithm)


def softmax(
    x: TensorLike, axis: int = -1, *, log: bool = False, out: TensorLike | None = None
) -> Array:
    """The softmax along an axis, or its logarithm."""
    return call(dnn.SoftmaxDesc, {"src": x}, out, axis=axis, log=log)


def layer_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    shift: TensorLike | None = None,
    *,
    epsilon: float = 1e-5,
    rms: bool = False,
    out: TensorLike | None = None,
) -> Array:
    """Normalizes the last axis. With `rms`, the mean is not subtracted."""
    tensors = _norm_tensors(x, scale=scale, shift=shift)
    return call(_norm_desc, tensors, out, descriptor=dnn.LayerNormDesc, epsilon=epsilon, rms=rms)


def batch_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    shift: TensorLike | None = None,
    mean: TensorLike | None = None,
    variance: TensorLike | None = None,
    *,
    epsilon: float = 1e-5,
    out: TensorLike | None = None,
) -> Array:
    """Normalizes each channel by `mean` and `variance`, or with neither by those of `x`."""
    if (mean is None) != (variance is None):
        raise dnn.InvalidArgumentsError("mean and variance must be given together, or not at all")
    return call(
        _norm_desc,
        _norm_tensors(x, scale=scale, shift=shift, mean=mean, variance=variance),
        out,
        descriptor=dnn.BatchNormDesc,
        epsilon=epsilon,
        prop_kind="forward_training" if mean is None else "forward_inference",
    )


def group_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    shift: TensorLike | None = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    out: TensorLike | None = None,
) -> Array:
    """Normalizes each group of channels in each image."""
    tensors = _norm_tensors(x, scale=scale, shift=shift)
    return call(
        _norm_desc, tensors, out, descriptor=dnn.GroupNormDesc, groups=groups, epsilon=epsilon
    )


def reduction(
    x: TensorLike,
    algorithm: str,
    axes: PerAxis,
    *,
    p: float = 2.0,
    epsilon: float = 0.0,
    out: TensorLike | None = None,
) -> Array:
    """The `sum`, `mean`, `max` or the like along axes, which stay with size 1."""
    return call(
        dnn.ReductionDesc, {"src": x}, out, algorithm=algorithm, axes=axes, p=p, epsilon=epsilon
    )


def resampling(
    x: TensorLike, algorithm: str, output_size: PerAxis, *, out: TensorLike | None = None
) -> Array:
    """Resizes the spatial axes by `nearest` or `linear`, with half-pixel centres."""
    return call(dnn.ResamplingDesc, {"src": x}, out, algorithm=algorithm, output_size=output_size)


def concat(srcs: Sequence[TensorLike], axis: int, *, out: TensorLike | None = None) -> Array:
    """Joins tensors along an axis."""
    return call(_joined_desc, _numbered(srcs), out, descriptor=dnn.ConcatDesc, axis=axis)


def sum(srcs: Sequence[TensorLike], *, out: TensorLike | None = None) -> Array:
    """Adds tensors of the same dims."""
    return call(_joined_desc, _numbered(srcs), out, descriptor=dnn.SumDesc)


def attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    mask: TensorLike | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    out: TensorLike | None = None,
) -> Array:
    """Scaled dot-product attention on (batch, heads, length, size). `mask` is added to scores."""
    tensors = {"query": query, "key": key, "value": value, "mask": mask}
    return call(dnn.AttentionDesc, tensors, out, scale=scale, causal=causal)


_parse_max = parse.one_of(("max",))
_parse_average = parse.one_of(("avg_include_padding", "avg_exclude_padding"))


def _layer_tensors(x: object, w: object, b: object, bias: object) -> dict[str, object]:
    """`bias` is the descriptor's name for `b`."""
    if b is not None and bias is not None:
        raise dnn.InvalidArgumentsError("b and bias are the same argument, so give only one")
    return {"src": x, "weights": w, "bias": bias if b is None else b}


def _reorder_desc(
    src: dnn.MemoryDesc,
    dtype: DataTypeLike | None,
    layout: str | None,
    dst: dnn.MemoryDesc | None = None,
) -> dnn.Descriptor:
    wanted = dnn.MemoryDesc(src.dims, (dst or src).dtype if dtype is None else dtype, layout)
    if dst and (dst.dtype != wanted.dtype or (layout and dst != wanted)):
        raise dnn.InvalidArgumentsError(f"out is {dst}, but dtype and layout ask for {wanted}")
    return dnn.ReorderDesc(src=src, dst=dst or wanted)


def _norm_tensors(x: TensorLike, **vectors: Any) -> dict[str, TensorLike]:
    """A norm reads its short vectors as dense f32, whatever the type of `x`."""
    tensors = {"src": x}
    for name, vector in vectors.items():
        if vector is True:
            raise dnn.InvalidArgumentsError(f"{name} is True, but here it is the vector, or None")
        if vector is not None and vector is not False:
            array = as_array(name, vector)
            is_half = array.itemsize == 2 and array.dtype.kind not in "iu"
            tensors[name] = np.asarray(array, np.float32 if is_half else None, order="C")
    return tensors


def _norm_desc(
    descriptor: Callable[..., dnn.Descriptor],
    mean: object = None,
    variance: object = None,
    **fields: Any,
) -> dnn.Descriptor:
    """A norm's descriptor says only whether there is a scale and a shift."""
    return descriptor(**fields | {name: name in fields for name in ("scale", "shift")})


def _numbered(srcs: Sequence[TensorLike]) -> dict[str, Array]:
    arrays = parse.tuple_of(as_array)("srcs", srcs)
    return {f"src{index}": array for index, array in enumerate(arrays)}


def _joined_desc(descriptor: type[dnn.Descriptor], **fields: Any) -> dnn.Descriptor:
    fields["srcs"] = [fields.pop(name) for name in list(fields) if name.startswith("src")]
    return descriptor(**fields)
