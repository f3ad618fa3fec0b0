"""Softmax and the normalizations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import primdnn as dnn
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.engine.untraced import untraced
from primdnn.functional._call import call


@untraced
def softmax(
    x: TensorLike,
    axis: int = -1,
    *,
    log: bool = False,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """The softmax along an axis, or its logarithm."""
    return call(dnn.SoftmaxDesc, {"src": x}, out, post_ops, operands, axis=axis, log=log)


@untraced
def layer_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    shift: TensorLike | None = None,
    *,
    epsilon: float = 1e-5,
    rms: bool = False,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """Normalizes the last axis. With `rms`, the mean is not subtracted."""
    tensors = _norm_tensors(x, scale=scale, shift=shift)
    return call(
        _norm_desc,
        tensors,
        out,
        post_ops,
        operands,
        descriptor=dnn.LayerNormDesc,
        epsilon=epsilon,
        rms=rms,
    )


@untraced
def batch_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    shift: TensorLike | None = None,
    mean: TensorLike | None = None,
    variance: TensorLike | None = None,
    *,
    epsilon: float = 1e-5,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """Normalizes each channel by `mean` and `variance`, or with neither by those of `x`."""
    if (mean is None) != (variance is None):
        raise dnn.InvalidArgumentsError("mean and variance must be given together, or not at all")
    return call(
        _norm_desc,
        _norm_tensors(x, scale=scale, shift=shift, mean=mean, variance=variance),
        out,
        post_ops,
        operands,
        descriptor=dnn.BatchNormDesc,
        epsilon=epsilon,
        prop_kind="forward_training" if mean is None else "forward_inference",
    )


@untraced
def group_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    shift: TensorLike | None = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """Normalizes each group of channels in each image."""
    tensors = _norm_tensors(x, scale=scale, shift=shift)
    return call(
        _norm_desc,
        tensors,
        out,
        post_ops,
        operands,
        descriptor=dnn.GroupNormDesc,
        groups=groups,
        epsilon=epsilon,
    )


def _norm_tensors(x: TensorLike, **vectors: Any) -> dict[str, TensorLike]:
    """The vectors that were given. False is the descriptor's way to say that one is absent."""
    for name, vector in vectors.items():
        if vector is True:
            raise dnn.InvalidArgumentsError(f"{name} is True, but here it is the vector, or None")
    given = {name: v for name, v in vectors.items() if v is not None and v is not False}
    return {"src": x, **given}


def _norm_desc(
    descriptor: Callable[..., dnn.Descriptor],
    mean: object = None,
    variance: object = None,
    **fields: Any,
) -> dnn.Descriptor:
    """A norm's descriptor says only whether there is a scale and a shift."""
    return descriptor(**fields | {name: name in fields for name in ("scale", "shift")})


@untraced
def lrn(
    x: TensorLike,
    size: int,
    *,
    algorithm: str = "across_channels",
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    out: TensorLike | None = None,
) -> Array:
    """Local response normalization over `size` neighbouring channels, or `within_channel`."""
    return call(
        dnn.LrnDesc, {"src": x}, out, algorithm=algorithm, size=size, alpha=alpha, beta=beta, k=k
    )
