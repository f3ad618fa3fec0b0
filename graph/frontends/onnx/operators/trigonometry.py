"""The circular and hyperbolic functions that eltwise lacks, from those that it has."""

from math import pi

from primdnn.graph import ops
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value

# atan(t) / t on [0, 1] as a polynomial in t * t, from the highest power down. Its error is 2e-8
# (Abramowitz and Stegun, 4.4.49).
_ATAN = (
    *(0.0028662257, -0.0161657367, 0.0429096138, -0.0752896400),
    *(0.1065626393, -0.1420889944, 0.1999355085, -0.3333314528, 1.0),
)


@operator("Tan")
@ops.in_f32
def tan(x: Value) -> Value:
    return ops.div(ops.eltwise(x, "sin"), ops.eltwise(x, "cos"))


@operator("Atan")
@ops.in_f32
def atan(x: Value) -> Value:
    """Beyond 1, it is a right angle less that of the reciprocal."""
    is_far = ops.binary(ops.eltwise(x, "abs"), 1, "gt")
    t = ops.select(is_far, ops.div(-1, x), x)
    square = ops.eltwise(t, "square")
    series = ops.eltwise(square, "linear", *_ATAN[:2])
    for coefficient in _ATAN[2:]:
        series = ops.add(ops.mul(series, square), coefficient)
    angle = ops.mul(series, t)
    return ops.select(is_far, ops.add(angle, ops.mul(ops.eltwise(x, "sign"), pi / 2)), angle)


@operator("Asin")
@ops.in_f32
def asin(x: Value) -> Value:
    return atan(ops.div(x, ops.eltwise(ops.mul(ops.sub(1, x), ops.add(x, 1)), "sqrt")))


@operator("Acos")
@ops.in_f32
def acos(x: Value) -> Value:
    return ops.mul(atan(ops.eltwise(ops.div(ops.sub(1, x), ops.add(x, 1)), "sqrt")), 2)


def _halves(x: Value, algorithm: str) -> list[Value]:
    """The function of x / 2 and of -x / 2. exp(x) overflows a little before sinh and cosh do."""
    return [ops.eltwise(ops.mul(x, half), algorithm) for half in (0.5, -0.5)]


@operator("Sinh")
@ops.in_f32
def sinh(x: Value) -> Value:
    return ops.mul(ops.mul(ops.sub(*_halves(x, "expm1")), 0.5), ops.add(*_halves(x, "exp")))


@operator("Cosh")
@ops.in_f32
def cosh(x: Value) -> Value:
    return ops.add(*[ops.mul(ops.mul(root, 0.5), root) for root in _halves(x, "exp")])


@operator("Atanh")
@ops.in_f32
def atanh(x: Value) -> Value:
    difference = ops.sub(ops.eltwise(x, "log1p"), ops.eltwise(ops.eltwise(x, "neg"), "log1p"))
    return ops.mul(difference, 0.5)
