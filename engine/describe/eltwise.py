"""The elementwise algorithms, and their parameters."""

from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.errors import invalid

# The usual (alpha, beta) of each algorithm. None means that the caller must give it.
ELTWISE_ALGORITHMS: dict[str, tuple[float | None, float | None]] = {
    "relu": (0, 0),
    **dict.fromkeys(("clip", "clip_v2", "linear", "pow"), (None, None)),
    **dict.fromkeys(("elu", "swish", "soft_relu"), (1, 0)),
    **dict.fromkeys(("hardsigmoid", "hardswish"), (1 / 6, 0.5)),
    **dict.fromkeys(("abs", "square", "sqrt", "round", "exp", "log", "tanh"), (0, 0)),
    **dict.fromkeys(("logistic", "mish", "gelu_tanh", "gelu_erf"), (0, 0)),
    **dict.fromkeys(("neg", "reciprocal", "rsqrt", "erf", "log1p", "expm1"), (0, 0)),
    **dict.fromkeys(("sin", "cos", "floor", "ceil", "sign", "not"), (0, 0)),
}


class Eltwise(NamedTuple):
    """C's `struct eltwise`."""

    algorithm: int
    alpha: float
    beta: float


def resolve_eltwise(algorithm: str, alpha: float | None, beta: float | None) -> Eltwise:
    """Fills in the usual values, and checks that the parameters suit the algorithm."""
    usual_alpha, usual_beta = ELTWISE_ALGORITHMS[algorithm]
    alpha = usual_alpha if alpha is None else alpha
    beta = usual_beta if beta is None else beta
    if alpha is None or beta is None:
        raise invalid("alpha" if alpha is None else "beta", None, f"{algorithm} needs both")
    if algorithm in ("clip", "clip_v2") and alpha > beta:
        raise invalid("alpha", alpha, f"{algorithm} needs it to be at most beta, {beta}")
    if algorithm == "soft_relu" and not 1e-37 < abs(alpha) < 1e37:
        raise invalid("alpha", alpha, "soft_relu divides by it, so it must be finite and not 0")
    return Eltwise(getattr(lib, f"ELTWISE_{algorithm.upper()}"), alpha, beta)
