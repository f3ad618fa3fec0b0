"""Functions of each element. Integers wrap and truncate, as in NumPy, ONNX and PyTorch."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from primdnn.engine.describe.attr import COMPARISONS
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.tensor.data_type import BOOL, F32, DataType
from primdnn.graph.ir import Value
from primdnn.graph.ops.base import Operand, as_value, emit
from primdnn.graph.sizes import broadcast_shapes
from primdnn.primitives.binary import BinaryDesc
from primdnn.primitives.eltwise import EltwiseDesc
from primdnn.primitives.indexing import SelectDesc
from primdnn.primitives.reorder import CastDesc

_EXACT_ON_INTEGERS = ("neg", "abs", "sign", "relu", "not")


def require_float(*values: Value | None) -> None:
    """Declines integers, for an operator whose primitive would round or saturate them."""
    for value in values:
        if value is not None and value.dtype.is_integer:
            raise UnimplementedError(f"it needs float tensors, but one is {value.dtype}")


def eltwise(
    x: Value, algorithm: str, alpha: float | None = None, beta: float | None = None
) -> Value:
    """An activation, by `EltwiseDesc`'s name for it."""
    if algorithm not in _EXACT_ON_INTEGERS:
        require_float(x)
    attrs = {"algorithm": algorithm, "alpha": alpha, "beta": beta, "wrap": x.dtype.is_integer}
    return emit(EltwiseDesc, {"src": x}, x.dtype, x.dims, **attrs)


def _pair(x: Operand, y: Operand) -> tuple[Value, Value]:
    like = x if isinstance(x, Value) else y
    assert isinstance(like, Value), "one operand must be a tensor"
    return as_value(x, like), as_value(y, like)


def binary(x: Operand, y: Operand, algorithm: str) -> Value:
    """The result has the type of `x`, or is bool for a comparison."""
    x, y = _pair(x, y)
    dtype = BOOL if algorithm in COMPARISONS else x.dtype
    wrap = x.dtype.is_integer and y.dtype.is_integer
    dims = broadcast_shapes(x.dims, y.dims)
    return emit(BinaryDesc, {"src0": x, "src1": y}, dtype, dims, algorithm=algorithm, wrap=wrap)


def add(x: Operand, y: Operand) -> Value:
    """`x + y`."""
    return binary(x, y, "add")


def sub(x: Operand, y: Operand) -> Value:
    """`x - y`."""
    return binary(x, y, "sub")


def mul(x: Operand, y: Operand) -> Value:
    """`x * y`."""
    return binary(x, y, "mul")


def div(x: Operand, y: Operand) -> Value:
    """`x / y`. Integers round towards zero."""
    x, y = _pair(x, y)
    return binary(x, y, "div_trunc" if x.dtype.is_integer else "div")


def cast(x: Value, dtype: DataType) -> Value:
    """NumPy's `astype`."""
    return x if x.dtype is dtype else emit(CastDesc, {"src": x}, dtype, x.dims)


def in_f32(function: Callable[..., Value]) -> Callable[..., Value]:
    """Makes a function of several steps round to its first argument's float type only once."""

    @wraps(function)
    def widened(x: Value, *rest: Any, **options: Any) -> Value:
        require_float(x)
        is_float = (isinstance(each, Value) and not each.dtype.is_integer for each in rest)
        others = [
            cast(each, F32) if wide else each for each, wide in zip(rest, is_float, strict=True)
        ]
        return cast(function(cast(x, F32), *others, **options), x.dtype)

    return widened


def select(condition: Value, x: Operand, y: Operand) -> Value:
    """NumPy's `where`."""
    x, y = _pair(x, y)
    dims = broadcast_shapes(condition.dims, x.dims, y.dims)
    return emit(SelectDesc, {"condition": condition, "src0": x, "src1": y}, x.dtype, dims)
