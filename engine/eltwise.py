"""The elementwise algorithms, and their parameters."""

from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.errors import invalid

# The usual (alpha, beta) of each algorithm. None means that the caller must give it.
ELTWISE_ALGORITHMS: dict[str, tuple[float | None, float | None]] = {
    "relu": (0, 0),
    "clip": (None, None),
    "linear": (None, None),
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
    if algorithm == "clip" and alpha > beta:
        raise invalid("alpha", alpha, f"clip needs it to be at most beta, {beta}")
    return Eltwise(getattr(lib, f"ELTWISE_{algorithm.upper()}"), alpha, beta)
