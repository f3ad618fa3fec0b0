"""Tensors that are made from numbers. Their layout and device come from the traced result."""

from collections.abc import Sequence
from typing import Any

from primdnn.engine.errors import require
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.torch.registry import Call, aten, operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Expr, Size


@operator(aten.full.default)
def full(call: Call, size: Sequence[Size], number: Any, **placement: Any) -> Value:
    return call.filled(number, size)


@operator(aten.new_full.default)
def new_full(call: Call, x: Value, size: Sequence[Size], number: Any, **placement: Any) -> Value:
    return call.filled(number, size)


@operator(aten.full_like.default, aten.fill.Scalar, aten.fill.Tensor)
def full_like(call: Call, x: Value, number: Any, **placement: Any) -> Value:
    return call.filled(number, x.dims)


@operator(aten.scalar_tensor.default)
def scalar_tensor(call: Call, number: Any, **placement: Any) -> Value:
    return call.filled(number)


def _register_constant(name: str, number: int) -> None:
    plain, new, like = (getattr(aten, n).default for n in (name, f"new_{name}", f"{name}_like"))
    operator(plain)(lambda call, size, **placement: call.filled(number, size))
    operator(new)(lambda call, x, size, **placement: call.filled(number, size))
    operator(like)(lambda call, x, **placement: call.filled(number, x.dims))


_register_constant("zeros", 0)
_register_constant("ones", 1)


@operator(aten.arange.default)
def arange_to(call: Call, end: Size, **placement: Any) -> Value:
    return arange(call, 0, end)


@operator(aten.arange.start, aten.arange.start_step)
def arange(call: Call, start: Size, end: Size, step: int = 1, **placement: Any) -> Value:
    is_whole = all(type(number) in (int, Expr) for number in (start, end)) and type(step) is int
    require(is_whole and step > 0, "it does not count up in whole numbers")
    return ops.arange(call.graph, sizes.ceil_div(end - start, step), start, step)
