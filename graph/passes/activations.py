"""Finds the activations that exporters spell as x times a gate of x, such as GELU and swish."""

from collections.abc import Iterator
from math import isclose, pi, sqrt
from typing import Any

from numpy.polynomial import Polynomial

from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, rewrite

_CUBIC = sqrt(2 / pi)
_IDENTITY = Polynomial([0, 1])


def _is_close(a: float, b: float) -> bool:
    """Equal, but for how a constant was rounded to f32."""
    return isclose(a, b, rel_tol=1e-6)


def _polynomial(match: Match, value: Value, x: Value, depth: int = 5) -> Any:
    """The value as a polynomial in x, or None."""
    node = value.node
    if value is x or value.number is not None:
        return _IDENTITY if value is x else Polynomial([value.number])
    if not depth or not node.is_plain or node.kind not in ("binary", "eltwise"):
        return None
    terms: list[Any] = []
    for operand in match.take(value).inputs.values():
        if (term := _polynomial(match, operand, x, depth - 1)) is None:
            return None
        terms.append(term)
    match node.kind, node.attrs["algorithm"]:
        case "binary", "add":
            return terms[0] + terms[1]
        case "binary", "mul":
            return terms[0] * terms[1]
        case "binary", "div" if terms[1].degree() == 0 and terms[1].coef[0]:
            return terms[0] / terms[1].coef[0]
        case "eltwise", "square":
            return terms[0] ** 2
        case "eltwise", "pow" if (node.attrs["alpha"], node.attrs["beta"]) == (1, 3):
            return terms[0] ** 3
    return None


def _equals(match: Match, value: Value | None, x: Value, *coefficients: float) -> bool:
    found: Any = value and _polynomial(match, value, x)
    if found is None or len(found.coef) != len(coefficients):
        return False
    return all(map(_is_close, found.coef, coefficients))


def _activations(
    match: Match, gate: Value, x: Value
) -> Iterator[tuple[float, str, float | None, float | None]]:
    """A factor f and an activation, such that the activation of x is f * x * gate."""
    if (shifted := match.with_number(gate, "add")) and shifted[1] == 1:
        if _equals(match, match.argument(shifted[0], "erf"), x, 0, sqrt(0.5)):
            yield 0.5, "gelu_erf", None, None
        if _equals(match, match.argument(shifted[0], "tanh"), x, 0, _CUBIC, 0, 0.044715 * _CUBIC):
            yield 0.5, "gelu_tanh", None, None
    if inner := match.argument(gate, "logistic"):
        yield from ((1, "swish", f, None) for value, f in match.scalings(inner) if value is x)
    if (inner := match.argument(gate, "tanh")) and match.argument(inner, "soft_relu") is x:
        yield 1, "mish", None, None
    if (node := match.producer(gate, "eltwise", "hardsigmoid")) and node.inputs["src"] is x:
        yield 1, "hardswish", node.attrs["alpha"], node.attrs["beta"]
    node = match.producer(gate, "eltwise", "clip")
    is_relu6 = node is not None and (node.attrs["alpha"], node.attrs["beta"]) == (0, 6)
    if node and is_relu6 and match.with_number(node.inputs["src"], "add") == (x, 3):
        yield 1 / 6, "hardswish", None, None


@rewrite("binary")
def activation_recognised(match: Match, node: Node) -> Value | None:
    """The factor may stand on x, on the gate or on their product."""
    if node.result.dtype.is_integer:
        return None
    product, outer = match.unscaled(node.result)
    for left, right in match.operands(product, "mul"):
        gate, inner = match.unscaled(right)
        for x, own in match.scalings(left):
            for factor, algorithm, alpha, beta in _activations(match, gate, x):
                if _is_close(outer * inner * own, factor):
                    return ops.eltwise(x, algorithm, alpha, beta)
    return None


REWRITES = (activation_recognised,)
