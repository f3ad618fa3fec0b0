"""Functions of one element."""

from collections.abc import Callable

import numpy as np

from primdnn.engine import parse
from primdnn.engine.errors import require
from primdnn.graph import ops
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value

_PLAIN = {
    **{name: name.lower() for name in ("Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Mish")},
    **{name: name.lower() for name in ("Neg", "Not", "Reciprocal", "Relu", "Round", "Sign", "Sin")},
    "Expm1": "expm1",
    "Log1p": "log1p",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
    "Sigmoid": "logistic",
    "Softplus": "soft_relu",
    "HardSwish": "hardswish",
}


def _plain(algorithm: str) -> Callable[[Value], Value]:
    return lambda x: ops.eltwise(x, algorithm)


for _name, _algorithm in _PLAIN.items():
    operator(_name)(_plain(_algorithm))


@operator("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return ops.eltwise(x, "relu", alpha)


@operator("PRelu")
def prelu(x: Value, slope: Value) -> Value:
    ops.require_float(x)
    if slope.number is not None and np.isfinite(slope.number):
        return ops.eltwise(x, "relu", float(slope.number))
    return ops.binary(x, slope, "prelu")


@operator("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.eltwise(x, "elu", alpha)


@operator("Selu")
@ops.in_f32
def selu(
    x: Value, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Value:
    return ops.mul(ops.eltwise(x, "elu", alpha), gamma)


@operator("Celu")
@ops.in_f32
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    require(alpha > 0, "its alpha is not positive")
    return ops.mul(ops.eltwise(ops.div(x, alpha), "elu"), alpha)


@operator("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return ops.eltwise(x, "hardsigmoid", alpha, beta)


@operator("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    is_tanh = parse.one_of(("none", "tanh"))("approximate", approximate) == "tanh"
    return ops.eltwise(x, "gelu_tanh" if is_tanh else "gelu_erf")


@operator("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.eltwise(x, "swish", alpha)


@operator("SwiGLU")
@ops.in_f32
def swiglu(gate: Value, x: Value, *, alpha: float = 1.0) -> Value:
    return ops.mul(swish(gate, alpha=alpha), x)


@operator("GeGLU")
@ops.in_f32
def geglu(gate: Value, x: Value, *, approximate: str = "none") -> Value:
    return ops.mul(gelu(gate, approximate=approximate), x)


@operator("Softsign")
@ops.in_f32
def softsign(x: Value) -> Value:
    return ops.div(x, ops.add(ops.eltwise(x, "abs"), 1))


@operator("ThresholdedRelu")
@ops.in_f32
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.select(ops.binary(x, alpha, "gt"), x, 0)


@operator("Shrink")
@ops.in_f32
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    above = ops.select(ops.binary(x, lambd, "gt"), ops.sub(x, bias), 0)
    return ops.select(ops.binary(x, -lambd, "lt"), ops.add(x, bias), above)


@operator("Dropout")
def dropout(
    x: Value,
    rate: Value | None = None,
    training_mode: Value | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
) -> list[Value]:
    if training_mode is not None and ops.numbers_in(training_mode) != [0]:
        require(rate is not None and ops.numbers_in(rate) == [0], "it is in training mode")
    return [x, ops.broadcast_to(ops.constant(x.graph, True), x.dims)]
