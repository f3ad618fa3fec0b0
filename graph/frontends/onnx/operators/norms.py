"""Softmax and the norms. Statistics are taken in f32, whatever `stash_type` says."""

from collections.abc import Callable, Sequence

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import F32
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import element_count


@operator("Softmax", since=13)
def softmax(x: Value, *, axis: int = -1) -> Value:
    return ops.softmax(x, axis)


@operator("LogSoftmax", since=13)
def log_softmax(x: Value, *, axis: int = -1) -> Value:
    return ops.softmax(x, axis, log=True)


@operator("Hardmax", since=13)
def hardmax(x: Value, *, axis: int = -1) -> Value:
    winners = ops.unsqueeze(ops.arg_extreme(x, axis, largest=True), [axis])
    positions = ops.along_axis(ops.arange(x.graph, x.dims[axis]), axis, x.rank)
    return ops.cast(ops.binary(winners, positions, "eq"), x.dtype)


def of_flattened(function: Callable[[Value], Value]) -> Callable[..., Value]:
    """Before opset 13, one row covered `axis` and all the axes after it."""

    def apply(x: Value, *, axis: int = 1) -> Value:
        return ops.reshape(function(_rows(x, axis)), x.dims)

    return apply


def _rows(x: Value, axis: int) -> Value:
    axis = ops.axis_of(x, axis)
    return ops.reshape(x, (*x.dims[:axis], element_count(x.dims[axis:])))


operator("Softmax")(of_flattened(softmax))
operator("LogSoftmax")(of_flattened(log_softmax))
operator("Hardmax")(of_flattened(hardmax))


def _normalized(
    x: Value, scale: Value | None, shift: Value | None, axis: int, epsilon: float, *, rms: bool
) -> Value:
    rows = ops.layer_norm(_rows(x, axis), None, None, epsilon=epsilon, rms=rms)
    y = ops.reshape(rows, x.dims)
    y = y if scale is None else ops.mul(ops.cast(y, scale.dtype), scale)
    return y if shift is None else ops.add(y, shift)


def _inverse_deviation(centred: Value, axis: int, epsilon: float) -> Value:
    axes = range(ops.axis_of(centred, axis), centred.rank)
    variance = ops.reduction(ops.eltwise(ops.cast(centred, F32), "square"), "mean", axes)
    return ops.eltwise(ops.add(variance, epsilon), "rsqrt")


@operator("LayerNormalization")
def layer_normalization(
    x: Value,
    scale: Value,
    shift: Value | None = None,
    *,
    outputs: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    y = _normalized(x, scale, shift, axis, epsilon, rms=False)
    if outputs == 1:
        return [y]
    mean = ops.reduction(ops.cast(x, F32), "mean", range(ops.axis_of(x, axis), x.rank))
    return [y, mean, _inverse_deviation(ops.sub(ops.cast(x, F32), mean), axis, epsilon)]


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(
    x: Value,
    scale: Value,
    *,
    outputs: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    y = _normalized(x, scale, None, axis, epsilon, rms=True)
    return [y] if outputs == 1 else [y, _inverse_deviation(x, axis, epsilon)]


@operator("BatchNormalization", since=7)
def batch_normalization(
    x: Value,
    scale: Value,
    shift: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Value:
    require(spatial and not training_mode, "it is in training mode, or is not by channel")
    return ops.batch_norm(x, scale, shift, mean, variance, epsilon)


@operator("InstanceNormalization")
def instance_normalization(x: Value, scale: Value, shift: Value, *, epsilon: float = 1e-5) -> Value:
    return ops.group_norm(x, scale, shift, groups=x.dims[1], epsilon=epsilon)


@operator("GroupNormalization")
def group_normalization(
    x: Value,
    scale: Value,
    shift: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    """Before opset 21, the scale and the shift had one value for each group."""

    def by_channel(vector: Value) -> Value:
        repeats = sizes.exact_div(x.dims[1], vector.dims[0])
        return ops.reshape(
            ops.broadcast_to(ops.unsqueeze(vector, [1]), (vector.dims[0], repeats)), [-1]
        )

    return ops.group_norm(
        x, by_channel(scale), by_channel(shift), groups=num_groups, epsilon=epsilon
    )


@operator("LpNormalization")
@ops.in_f32
def lp_normalization(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    norm = ops.reduction(x, "norm_lp_sum", [axis], float(p))
    return ops.div(x, ops.select(ops.binary(norm, 0, "eq"), 1, norm))


@operator("MeanVarianceNormalization", since=9)
@ops.in_f32
def mean_variance_normalization(
    x: Value, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Value:
    axes = axes or range(x.rank)
    centred = ops.sub(x, ops.reduction(x, "mean", axes))
    deviation = ops.eltwise(ops.reduction(ops.eltwise(centred, "square"), "mean", axes), "sqrt")
    return ops.div(centred, ops.add(deviation, epsilon))


@operator("LRN")
def lrn(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    """An even window reaches further forward here, and further back in the primitive."""

    def mirrored(value: Value) -> Value:
        return value if size % 2 else ops.slice_axis(value, 1, None, None, -1)

    return mirrored(ops.lrn(mirrored(x), size=size, alpha=alpha, beta=beta, k=bias))
