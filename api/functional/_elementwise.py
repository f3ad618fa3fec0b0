"""Functions of each element, and reductions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import primdnn as dnn
from primdnn.engine.describe.attr import COMPARISONS
from primdnn.engine.tensor.data_type import WIDE_INTEGERS, DataType
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.engine.untraced import untraced
from primdnn.functional._call import as_array, call
from primdnn.functional._numbers import EXACT_IN_F32, NUMBERS, exactly, integer_type
from primdnn.primitives.common.window import PerAxis


@untraced
def eltwise(
    x: TensorLike,
    algorithm: str,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    wrap: bool = False,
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
        wrap=wrap,
    )


@untraced
def binary(
    x: TensorLike | float,
    y: TensorLike | float,
    algorithm: str,
    *,
    wrap: bool = False,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """`add`, `mul`, `max`, `ge` and the like, broadcast as in NumPy.

    A Python int beside an integer tensor is exact. Integers saturate, or with `wrap` keep their
    low bits.
    """
    if isinstance(y, NUMBERS) and (dtype := integer_type("src0", x)):
        y = exactly(y, dtype)
    elif isinstance(x, NUMBERS) and (dtype := integer_type("src1", y)):
        x = x if not wrap and _stays_f32(x, dtype, algorithm) else exactly(x, dtype)
    return call(
        dnn.BinaryDesc,
        {"src0": x, "src1": y},
        out,
        post_ops,
        operands,
        algorithm=algorithm,
        wrap=wrap,
    )


@untraced
def prelu(
    x: TensorLike,
    w: TensorLike | float,
    *,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """`x` where it is positive, and elsewhere `x * w`. `w` broadcasts as in NumPy."""
    if isinstance(w, NUMBERS) and (dtype := integer_type("src", x)):
        w = exactly(w, dtype)
    return call(dnn.PreluDesc, {"src": x, "weights": w}, out, post_ops, operands)


@untraced
def reduction(
    x: TensorLike,
    algorithm: str,
    axes: PerAxis,
    *,
    p: float = 2.0,
    epsilon: float = 0.0,
    wrap: bool = False,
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
        wrap=wrap,
    )


def _stays_f32(number: Any, beside: DataType, algorithm: str) -> bool:
    """The result has the first operand's type. A number there makes it f32, if that is exact."""
    array = as_array("src0", number)
    if algorithm == "div" or array.dtype != np.float32 or isinstance(number, float):
        return True
    is_small = bool((np.abs(array) < EXACT_IN_F32).all())
    return is_small and (beside not in WIDE_INTEGERS or algorithm in COMPARISONS)
