"""Layer, group and batch norm, and their gradients.

PyTorch saves 1 / sqrt(variance + epsilon) for the backward pass, where the primitives save the
variance. Their backward passes get the variance with epsilon in it, and an epsilon of zero.
"""

from collections.abc import Sequence
from typing import Any

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import F32
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.torch.registry import Call, aten, operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Shape, Size, element_count
from primdnn.primitives.norm import BatchNormDesc

Vector = Value | None


def _inverse_deviation(variance: Value, epsilon: float) -> Value:
    return ops.eltwise(ops.add(variance, epsilon), "rsqrt")


def _with_saved(call: Call, y: Value, dims: Shape, epsilon: float) -> list[Any]:
    """The result, and the statistics if anything reads them."""
    if not call.uses(1, 2):
        return [y, None, None]
    y, mean, variance = ops.with_statistics(y, dims)
    return [y, mean, _inverse_deviation(variance, epsilon)]


def _gradients(call: Call, forward: Value, grad: Value, mean: Value, inverse: Value) -> list[Any]:
    """Of the source, the scale and the shift. `forward` must have a scale and a shift."""
    variance = ops.eltwise(ops.eltwise(ops.cast(inverse, F32), "square"), "reciprocal")
    saved = {"mean": ops.cast(mean, F32), "variance": variance}
    wanted = ["src", "scale", "shift"] if call.uses(1, 2) else ["src"]
    return [*ops.gradients(forward, grad, wanted, ["src", "scale"], saved), None, None][:3]


def _scale_and_shift(call: Call, scale: Vector, channels: Size) -> tuple[Value, Value]:
    return scale or call.filled(1, [channels], F32), call.filled(0, [channels], F32)


def _as_rows(x: Value, shape: Sequence[Size]) -> Value:
    """With the normalized axes as one."""
    kept = x.rank - len(shape)
    return ops.reshape(x, (*x.dims[:kept], element_count(x.dims[kept:])))


@operator(aten.native_layer_norm.default)
def layer_norm(
    call: Call, x: Value, shape: Sequence[Size], scale: Vector, shift: Vector, epsilon: float
) -> list[Vector]:
    rows, scale, shift = _as_rows(x, shape), *(v and _as_rows(v, shape) for v in (scale, shift))
    y = ops.layer_norm(rows, scale, shift, epsilon=epsilon)
    y, *saved = _with_saved(call, y, rows.dims[:-1], epsilon)
    dims = rows.dims[:-1] + (1,) * len(shape)
    return [ops.reshape(y, x.dims), *(each and ops.reshape(each, dims) for each in saved)]


@operator(aten.native_layer_norm_backward.default)
def layer_norm_backward(
    call: Call,
    grad: Value,
    x: Value,
    shape: Sequence[Size],
    mean: Value,
    inverse: Value,
    scale: Vector,
    *unread: Any,
) -> list[Vector]:
    rows = _as_rows(x, shape)
    vectors = _scale_and_shift(call, scale and _as_rows(scale, shape), rows.dims[-1])
    forward = ops.layer_norm(rows, *vectors, epsilon=0.0)
    saved = (ops.reshape(each, rows.dims[:-1]) for each in (mean, inverse))
    diff_src, *others = _gradients(call, forward, _as_rows(grad, shape), *saved)
    return [ops.reshape(diff_src, x.dims), *(each and ops.reshape(each, shape) for each in others)]


@operator(aten.native_group_norm.default)
def group_norm(call: Call, x: Value, scale: Vector, shift: Vector, *fields: Any) -> list[Vector]:
    *_, groups, epsilon = fields
    y = ops.group_norm(x, scale, shift, groups=groups, epsilon=epsilon)
    return _with_saved(call, y, (x.dims[0], groups), epsilon)


@operator(aten.native_group_norm_backward.default)
def group_norm_backward(
    call: Call, grad: Value, x: Value, mean: Value, inverse: Value, scale: Vector, *fields: Any
) -> list[Vector]:
    vectors = _scale_and_shift(call, scale, x.dims[1])
    forward = ops.group_norm(x, *vectors, groups=fields[-2], epsilon=0.0)
    return _gradients(call, forward, grad, mean, inverse)


@operator(aten._native_batch_norm_legit_no_training.default, takes_empty=True)  # noqa: SLF001
def batch_norm_by_running_statistics(
    call: Call, x: Value, scale: Vector, shift: Vector, mean: Value, variance: Value, *fields: Any
) -> list[Value]:
    _, epsilon = fields
    nothing = call.filled(0, [0])
    return [ops.batch_norm(ops.cast(x, F32), scale, shift, mean, variance, epsilon), *[nothing] * 2]


def _by_batch(x: Value, scale: Vector, shift: Vector, epsilon: float) -> Value:
    return ops.norm(BatchNormDesc, x, scale, shift, epsilon=epsilon, prop_kind="forward_training")


@operator(aten._native_batch_norm_legit.no_stats)  # noqa: SLF001
def batch_norm(call: Call, x: Value, scale: Vector, shift: Vector, *fields: Any) -> list[Value]:
    is_training, _, epsilon = fields
    require(is_training, "it has no statistics")
    return _with_saved(call, _by_batch(x, scale, shift, epsilon), x.dims[1:2], epsilon)


def _unbiased(momentum: float, count: int) -> float:
    return momentum * count / (count - 1) if count > 1 else float("nan")


@operator(aten._native_batch_norm_legit_functional.default)  # noqa: SLF001
def batch_norm_with_update(
    call: Call, x: Value, scale: Vector, shift: Vector, *fields: Any
) -> list[Value]:
    *running, is_training, momentum, epsilon = fields
    require(is_training, "it is not training")
    y, mean, variance = ops.with_statistics(_by_batch(x, scale, shift, epsilon), x.dims[1:2])
    shares = momentum, sizes.apply(_unbiased, momentum, element_count(x.dims[:1] + x.dims[2:]))
    updated = (
        ops.add(ops.mul(new, share), ops.mul(ops.cast(old, F32), 1 - momentum))
        for new, share, old in zip((mean, variance), shares, running, strict=True)
    )
    return [y, mean, _inverse_deviation(variance, epsilon), *updated]


@operator(aten.native_batch_norm_backward.default, takes_empty=True)
def batch_norm_backward(
    call: Call, grad: Value, x: Value, scale: Vector, *fields: Any
) -> list[Vector]:
    running_mean, running_variance, mean, inverse, is_training, epsilon, _ = fields
    vectors = _scale_and_shift(call, scale, x.dims[1])
    if is_training:
        return _gradients(call, _by_batch(x, *vectors, 0.0), grad, mean, inverse)
    inverse = _inverse_deviation(ops.cast(running_variance, F32), epsilon)
    factor = ops.along_axis(ops.mul(inverse, vectors[0]), 1, x.rank)
    # The gradients of the scale and the shift are the same as in training.
    others = _gradients(call, _by_batch(x, *vectors, 0.0), grad, running_mean, inverse)[1:]
    return [ops.mul(grad, factor), *others]
