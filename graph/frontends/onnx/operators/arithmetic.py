"""Arithmetic, comparisons, logic and conversions."""

from collections.abc import Callable
from functools import reduce
from math import inf

import numpy as np

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import S64
from primdnn.engine.tensor.memory import Array
from primdnn.graph import ops
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.frontends.onnx.tensors import native_type
from primdnn.graph.ir import Graph, Value

_BINARY = {
    "Add": "add",
    "Sub": "sub",
    "Mul": "mul",
    "And": "and",
    "Or": "or",
    "Xor": "xor",
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
}


def _binary(algorithm: str) -> Callable[[Value, Value], Value]:
    return lambda x, y: ops.binary(x, y, algorithm)


def _variadic(algorithm: str) -> Callable[..., Value]:
    return lambda first, *rest: reduce(_binary(algorithm), rest, first)


for _name, _algorithm in _BINARY.items():
    operator(_name)(_binary(_algorithm))
for _name, _algorithm in {"Sum": "add", "Max": "max", "Min": "min"}.items():
    operator(_name)(_variadic(_algorithm))


@operator("Div")
def divide(x: Value, y: Value) -> Value:
    return ops.div(x, y)


@operator("Mean")
@ops.in_f32
def mean(first: Value, *rest: Value) -> Value:
    return ops.div(reduce(ops.add, rest, first), len(rest) + 1)


@operator("Mod")
def modulo(x: Value, y: Value, *, fmod: int = 0) -> Value:
    return ops.binary(x, y, "fmod" if fmod else "mod")


@operator("Pow")
def power(x: Value, y: Value) -> Value:
    if x.dtype.is_integer and not y.dtype.is_integer:
        require(y.number is not None and y.number == round(y.number), "its base is an integer")
        y = ops.cast(y, S64)
    return ops.binary(x, y, "pow")


@operator("Where")
def where(condition: Value, x: Value, y: Value) -> Value:
    return ops.select(condition, x, y)


@operator("Clip", since=11)
def clip(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    least, most = -inf if low is None else low.number, inf if high is None else high.number
    if not x.dtype.is_integer and least is not None and most is not None and least <= most:
        return ops.eltwise(x, "clip", float(least), float(most))
    x = x if low is None else ops.binary(x, ops.reshape(low, ()), "max")
    return x if high is None else ops.binary(x, ops.reshape(high, ()), "min")


@operator("Clip")
def clip_by_attributes(x: Value, *, min: float = -inf, max: float = inf) -> Value:
    return clip(x, ops.as_value(min, x), ops.as_value(max, x))


@operator("IsNaN")
def is_nan(x: Value) -> Value:
    return ops.binary(x, x, "ne")


@operator("IsInf")
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    if detect_negative and detect_positive:
        return ops.binary(ops.eltwise(x, "abs"), inf, "eq")
    if detect_negative or detect_positive:
        return ops.binary(x, inf if detect_positive else -inf, "eq")
    return ops.binary(x, inf, "gt")


@operator("Cast", since=6, any_constant=True)
def cast(
    x: Value | Array, *, graph: Graph, to: int, saturate: int = 1, round_mode: str = "up"
) -> Value:
    """`saturate` and `round_mode` matter only to 8-bit floats."""
    if isinstance(x, Value):
        return ops.cast(x, native_type(to))
    require(x.dtype.kind != "O", "it reads strings")
    with np.errstate(all="ignore"):
        return ops.constant(graph, x.astype(native_type(to).numpy))


@operator("CastLike")
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return ops.cast(x, like.dtype)
