"""Arithmetic, comparisons, logic and choices, element by element."""

from collections.abc import Callable
from typing import Any

import torch

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import BOOL, F32
from primdnn.graph import ops
from primdnn.graph.frontends.torch.registry import Call, aten, operator
from primdnn.graph.frontends.torch.tensors import data_type_of
from primdnn.graph.ir import Value


def _arithmetic(call: Call, x: Any, y: Any, algorithm: str) -> Value:
    """As in PyTorch, a number beside a 16-bit float keeps the precision of f32."""
    require(call.dtype is not BOOL, "it is arithmetic on bool")
    dtype = call.dtype if call.dtype.is_integer else F32
    x, y = (v if isinstance(v, Value) else call.filled(v, (), dtype) for v in (x, y))
    return ops.binary(x, y, algorithm)


def _scaled(call: Call, x: Any, alpha: Any) -> Any:
    if alpha == 1:
        return x
    is_wide = isinstance(x, Value) and not x.dtype.is_integer
    return _arithmetic(call, ops.cast(x, F32) if is_wide else x, alpha, "mul")


@operator(aten.add.Tensor, aten.add.Scalar, promotes=True)
def add(call: Call, x: Any, y: Any, alpha: Any = 1) -> Value:
    return _arithmetic(call, x, _scaled(call, y, alpha), "add")


@operator(aten.sub.Tensor, aten.sub.Scalar, promotes=True)
def sub(call: Call, x: Any, y: Any, alpha: Any = 1) -> Value:
    return _arithmetic(call, x, _scaled(call, y, alpha), "sub")


@operator(aten.rsub.Tensor, aten.rsub.Scalar, promotes=True)
def rsub(call: Call, x: Any, y: Any, alpha: Any = 1) -> Value:
    return sub(call, y, x, alpha)


@operator(aten.mul.Tensor, aten.mul.Scalar, promotes=True)
def mul(call: Call, x: Any, y: Any) -> Value:
    return _arithmetic(call, x, y, "mul")


@operator(aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, promotes=True)
def div(call: Call, x: Any, y: Any, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return _arithmetic(call, x, y, "div")
    return _whole_division(call, x, y, f"div_{rounding_mode}")


@operator(aten.floor_divide.default, promotes=True)
def floor_divide(call: Call, x: Any, y: Any) -> Value:
    return _whole_division(call, x, y, "div_floor")


@operator(aten.remainder.Scalar, promotes=True)
def remainder(call: Call, x: Value, y: Any) -> Value:
    return _whole_division(call, x, y, "mod")


def _whole_division(call: Call, x: Any, y: Any, algorithm: str) -> Value:
    """PyTorch raises for a divisor of zero, which only a known one can rule out."""
    is_safe = call.dtype.is_integer and isinstance(y, int) and y != 0
    require(is_safe, "it does not divide integers by a number")
    return _arithmetic(call, x, y, algorithm)


@operator(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar, promotes=True)
def pow_(call: Call, x: Any, y: Any) -> Value:
    require(not call.dtype.is_integer, "it is a power of integers")
    if y in (0.5, -0.5):  # these differ from a power at -inf
        return ops.eltwise(x, "sqrt" if y > 0 else "rsqrt")
    return _arithmetic(call, x, y, "pow")


@operator(aten.addcmul.default, aten.addcdiv.default, promotes=True)
def add_product(call: Call, x: Value, a: Value, b: Value, *, value: Any = 1) -> Value:
    algorithm = "mul" if call.node.target is aten.addcmul.default else "div"
    ops.require_float(x)
    return add(call, x, ops.binary(_scaled(call, ops.cast(a, F32), value), b, algorithm))


@operator(aten.maximum.default, aten.clamp_min.default, aten.clamp_min.Tensor, promotes=True)
def maximum(call: Call, x: Value, y: Any) -> Value:
    return _arithmetic(call, x, y, "max")


@operator(aten.minimum.default, aten.clamp_max.default, aten.clamp_max.Tensor, promotes=True)
def minimum(call: Call, x: Value, y: Any) -> Value:
    return _arithmetic(call, x, y, "min")


@operator(aten.clamp.default, aten.clamp.Tensor, promotes=True)
def clamp(call: Call, x: Value, min: Any = None, max: Any = None) -> Value:
    are_numbers = all(isinstance(bound, int | float) for bound in (min, max))
    if are_numbers and min <= max and not x.dtype.is_integer:
        return ops.eltwise(x, "clip", min, max)
    x = x if min is None else maximum(call, x, min)
    return x if max is None else minimum(call, x, max)


def _tensor(call: Call, x: Any, dtype: Any = None) -> Value:
    return call.filled(x, x.dims if isinstance(x, Value) else (), dtype)


def _comparison(algorithm: str) -> Callable[..., Value]:
    def compare(call: Call, x: Value, y: Any) -> Value:
        other = call.example(1)
        dtype = torch.result_type(call.example(0), 1 if type(other) is torch.SymInt else other)
        x, y = (_tensor(call, each, data_type_of(dtype)) for each in (x, y))
        return ops.binary(x, y, algorithm)

    return compare


def _logic(algorithm: str) -> Callable[..., Value]:
    def combine(call: Call, x: Value, y: Value) -> Value:
        require(call.dtype is BOOL, "it works on the bits of integers")
        return ops.binary(x, _tensor(call, y), algorithm)

    return combine


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    operator(getattr(aten, _name).Tensor, getattr(aten, _name).Scalar)(_comparison(_name))
for _name in ("and", "or", "xor"):
    _targets = getattr(aten, f"logical_{_name}").default, getattr(aten, f"bitwise_{_name}").Tensor
    operator(*_targets, promotes=True)(_logic(_name))


@operator(aten.logical_not.default, aten.bitwise_not.default, promotes=True)
def logical_not(call: Call, x: Value) -> Value:
    require(call.dtype is BOOL, "it works on the bits of integers")
    return ops.eltwise(x, "not")


@operator(aten.isnan.default)
def isnan(call: Call, x: Value) -> Value:
    return ops.binary(x, x, "ne")


@operator(aten.where.self)
def where(call: Call, condition: Value, x: Any, y: Any) -> Value:
    return ops.select(ops.cast(condition, BOOL), _tensor(call, x), _tensor(call, y))


@operator(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def masked_fill(call: Call, x: Value, mask: Value, number: Any) -> Value:
    return where(call, mask, number, x)


@operator(aten.native_dropout_backward.default)
def masked_and_scaled(call: Call, x: Value, mask: Value, scale: float) -> Value:
    """A product and not a choice, so that a dropped NaN stays NaN as it does in PyTorch."""
    return _arithmetic(call, ops.mul(x, ops.cast(mask, x.dtype)), scale, "mul")
