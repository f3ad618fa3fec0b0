"""Functions of each element, and reductions."""

from __future__ import annotations

from collections.abc import Sequence

import primdnn as dnn
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.functional._call import call
from primdnn.primitives.common.window import PerAxis


def eltwise(
    x: TensorLike,
    algorithm: str,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """An activation by oneDNN's name for it, such as `relu`, `gelu_erf` or `clip`."""
    return call(
        dnn.EltwiseDesc,
        {"src": x},
        out,
        post_ops,
        operands,
        algorithm=algorithm,
        alpha=alpha,
        beta=beta,
    )


def binary(
    x: TensorLike | float,
    y: TensorLike | float,
    algorithm: str,
    *,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """`add`, `mul`, `max`, `ge` and the like, broadcast as in NumPy."""
    return call(
        dnn.BinaryDesc, {"src0": x, "src1": y}, out, post_ops, operands, algorithm=algorithm
    )


def reduction(
    x: TensorLike,
    algorithm: str,
    axes: PerAxis,
    *,
    p: float = 2.0,
    epsilon: float = 0.0,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """The `sum`, `mean`, `max` or the like along axes, which stay with size 1."""
    return call(
        dnn.ReductionDesc,
        {"src": x},
        out,
        post_ops,
        operands,
        algorithm=algorithm,
        axes=axes,
        p=p,
        epsilon=epsilon,
    )
