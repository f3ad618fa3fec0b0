"""Convolutions, matrix products and pools."""

from math import prod

from primdnn.engine import parse
from primdnn.engine.errors import InvalidArgumentsError, invalid, require
from primdnn.engine.tensor.data_type import F32
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value
from primdnn.graph.ops.windows import Geometry, Padding, geometry, split_padding
from primdnn.primitives.roi import RoiAlignDesc, RoiPoolingDesc

Ints = tuple[int, ...]
# Finding the indices of a max pool takes a few steps for each tap.
_MAX_INDEXED_TAPS = 256
_AUTO_PADS: dict[str, str | int] = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower", "VALID": 0}


def padding_of(auto_pad: str, pads: Ints) -> Padding:
    """ONNX lists every axis's start, and then every end."""
    if parse.one_of(("", "NOTSET", *_AUTO_PADS))("auto_pad", auto_pad) in _AUTO_PADS:
        return _AUTO_PADS[auto_pad]
    require(min(pads, default=0) >= 0, "its padding is negative")
    half = len(pads) // 2
    return tuple(zip(pads[:half], pads[half:], strict=True)) or 0


def _check_kernel(w: Value, kernel_shape: Ints) -> None:
    if kernel_shape and sizes.is_static(w.dims[2:]) and kernel_shape != w.dims[2:]:
        raise invalid("kernel_shape", kernel_shape, f"the weights have dims {w.dims}")


@operator("Conv")
def conv(
    x: Value,
    w: Value,
    b: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    _check_kernel(w, kernel_shape)
    padding = padding_of(auto_pad, pads)
    return ops.convolution(
        x, w, b, strides=strides or 1, padding=padding, dilation=dilations or 1, groups=group
    )


@operator("ConvTranspose")
def conv_transpose(
    x: Value,
    w: Value,
    b: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    _check_kernel(w, kernel_shape)
    rank, padding = x.rank - 2, padding_of(auto_pad, pads)
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    extras = output_padding or (0,) * rank
    if output_shape or isinstance(padding, str):
        wanted = output_shape[-rank:] or [n * s for n, s in zip(x.dims[2:], strides, strict=True)]
        axes = zip(x.dims[2:], w.dims[2:], strides, dilations, extras, wanted, strict=True)
        totals = [s * (n - 1) + extra + (k - 1) * d + 1 - size for n, k, s, d, extra, size in axes]
        mode = "same" if padding == "same" else "same_lower"
        # A result that is longer than the windows reach grows at its end.
        padding = [
            (before, after + sizes.minimum(total, 0))
            for total in totals
            for before, after in [split_padding(sizes.maximum(total, 0), mode)]
        ]
    return ops.deconvolution(
        x,
        w,
        b,
        strides=strides,
        padding=padding,
        output_padding=extras,
        dilation=dilations,
        groups=group,
    )


@operator("MatMul")
def matmul(a: Value, b: Value) -> Value:
    ops.require_float(a, b)
    return ops.matmul(a, b)


@operator("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,
) -> Value:
    if b.rank != 2:
        raise InvalidArgumentsError(f"B has dims {b.dims}, but it must be a matrix")
    y = matmul(ops.swap_last(a) if transA and a.rank > 1 else a, ops.transpose(b) if transB else b)
    y = y if alpha == 1 else ops.mul(y, alpha)
    return y if c is None or beta == 0 else ops.add(y, c if beta == 1 else ops.mul(c, beta))


@operator("MaxPool")
def max_pool(
    x: Value,
    *,
    outputs: int,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: int = 0,
    strides: Ints = (),
) -> list[Value]:
    y = _pool(x, "max", kernel_shape, auto_pad, ceil_mode, dilations, pads, strides)
    if outputs == 1:
        return [y]
    require(prod(kernel_shape) <= _MAX_INDEXED_TAPS, "it gives the indices of a large window")
    flat = ops.arange(x.graph, sizes.element_count(x.dims))
    order = [0, 1, *range(2, x.rank)[:: -1 if storage_order else 1]]
    places = ops.transpose(ops.reshape(flat, [x.dims[axis] for axis in order]), order)
    window = geometry(x, kernel_shape, strides or 1, dilations or 1, padding_of(auto_pad, pads))
    taps = zip(_taps(x, y, window, 0), _taps(places, y, window, -1), strict=True)
    # The first tap that holds the maximum wins, and a NaN is a maximum.
    indices = ops.as_value(-1, places)
    for value, place in reversed(list(taps)):
        is_largest = ops.binary(ops.binary(value, y, "eq"), ops.binary(value, value, "ne"), "or")
        indices = ops.select(
            ops.binary(is_largest, ops.binary(place, 0, "ge"), "and"), place, indices
        )
    return [y, indices]


def _taps(x: Value, y: Value, window: Geometry, fill: int) -> list[Value]:
    """For each position in the window, what every element of the pool's result `y` reads there."""
    sides = [
        (before, after + s)
        for (before, after), s in zip(window.padding, window.strides, strict=True)
    ]
    taps = [ops.pad(x, [(0, 0), (0, 0), *sides], value=fill)]
    for axis, (_, extent, stride, gap, _) in enumerate(zip(*window, strict=True), 2):
        starts = range(0, x.graph.concrete(extent), gap)
        taps = [
            ops.narrow(tap, axis, start, y.dims[axis], stride) for tap in taps for start in starts
        ]
    return taps


@operator("AveragePool")
def average_pool(
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    is_disputed = ceil_mode and count_include_pad and not pads and max(dilations, default=1) > 1
    require(not is_disputed, "ONNX's tests and ONNX Runtime disagree about its divisor")
    algorithm = "avg_include_padding" if count_include_pad else "avg_exclude_padding"
    return _pool(x, algorithm, kernel_shape, auto_pad, ceil_mode, dilations, pads, strides)


@operator("LpPool", since=2)
@ops.in_f32
def lp_pool(
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    p: int = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    require(not ceil_mode, "it rounds its size up")
    powers = ops.eltwise(ops.eltwise(x, "abs"), "pow", 1.0, float(p))
    means = _pool(
        powers, "avg_include_padding", kernel_shape, auto_pad, 0, dilations, pads, strides
    )
    return ops.eltwise(ops.mul(means, prod(kernel_shape)), "pow", 1.0, 1 / p)


def _pool(
    x: Value,
    algorithm: str,
    kernel: Ints,
    auto_pad: str,
    ceil_mode: int,
    dilations: Ints,
    pads: Ints,
    strides: Ints,
) -> Value:
    return ops.pooling(
        x,
        algorithm,
        kernel,
        strides=strides or 1,
        padding=padding_of(auto_pad, pads),
        dilation=dilations or 1,
        ceil_mode=bool(ceil_mode) and auto_pad not in _AUTO_PADS,
    )


@operator("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return ops.reduction(x, "mean", range(2, x.rank))


@operator("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return ops.reduction(x, "max", range(2, x.rank))


@operator("GlobalLpPool", since=2)
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    return ops.reduction(x, "norm_lp_sum", range(2, x.rank), float(p))


@operator("MaxRoiPool")
def max_roi_pool(x: Value, rois: Value, *, pooled_shape: Ints, spatial_scale: float = 1.0) -> Value:
    options = {"algorithm": "max", "bin_edges": "float", "spatial_scale": spatial_scale}
    return ops.roi(RoiPoolingDesc, x, rois, pooled_shape, **options)


@operator("RoiAlign", since=10)
def roi_align(
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    opset: int,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Value:
    require(mode == "avg", "ONNX takes the maximum of each sample's four terms")
    aligned = (coordinate_transformation_mode or "half_pixel" * (opset >= 16)) == "half_pixel"
    boxes = ops.concat([ops.cast(ops.unsqueeze(batch_indices, [1]), F32), ops.cast(rois, F32)], 1)
    options = {"sampling_ratio": sampling_ratio, "spatial_scale": spatial_scale, "aligned": aligned}
    return ops.roi(RoiAlignDesc, x, boxes, (output_height, output_width), algorithm=mode, **options)
