"""Prints the coefficients of elementary.h, lowest degree first, with the error of each fit."""

import math
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def nodes(low: float, high: float) -> Array:
    """Chebyshev points, which leave out both ends."""
    angles = (np.arange(2000) + 0.5) * np.pi / 2000
    return np.asarray((low + high) / 2 - (high - low) / 2 * np.cos(angles))


def fit(name: str, x: Array, y: Array, weight: Array, terms: int, divisor_terms: int = 0) -> None:
    """Minimises the largest `weight * (P(x) / (1 + x Q(x)) - y)` by Lawson's reweighting."""
    above = np.vander(x, terms, increasing=True)
    below = np.vander(x, divisor_terms + 1, increasing=True)[:, 1:]
    system = np.hstack([above, -y[:, None] * below])
    emphasis, divisor = np.ones_like(x), np.ones_like(x)
    for _ in range(400):
        row_scale = np.sqrt(emphasis) * weight / divisor
        scaled = system * row_scale[:, None]
        norms = np.linalg.norm(scaled, axis=0)
        found = np.linalg.lstsq(scaled / norms, y * row_scale, rcond=None)[0] / norms
        divisor = 1 + below @ found[terms:]
        error = np.abs(weight * (above @ found[:terms] / divisor - y))
        emphasis = emphasis * error / (emphasis @ error) + 1e-30
    print(f"{name}: {error.max():.2g}")
    for part in filter(len, (found[:terms], found[terms:])):
        print("   ", ", ".join(f"{np.float32(c)!s}f" for c in part))


def main() -> None:
    """Fits each function in the form that the header evaluates."""
    r = nodes(-0.3467, 0.3467)
    fit("(expm1(r) - r) / r^2", r, (np.expm1(r) - r) / r**2, r**2 / np.abs(np.expm1(r)), 5)
    r = nodes(-0.5, 0.5)
    fit("(2^r - 1) / r", r, (np.exp2(r) - 1) / r, np.abs(r) / np.exp2(r), 5)
    f = nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    fit("(log1p(f) - f) / f^2", f, (np.log1p(f) - f) / f**2, f**2 / np.abs(np.log1p(f)), 9)
    x = nodes(0, 9.1)
    fit("tanh(x) / x, in x^2", x**2, np.tanh(x) / x, x / np.tanh(x), 5, 4)
    a = nodes(0, 13.5)
    tail = np.array([math.erfc(v / math.sqrt(2)) for v in a])
    fit("log2(erfc(a / sqrt(2))) / a", a, np.log2(tail) / a, a * np.maximum(tail, 1e-5), 9)
    x = nodes(0, 3.92)
    erf = np.array([math.erf(v) for v in x])
    fit("erf(x) / x, in x^2", x**2, erf / x, x / erf, 6, 5)
    r = nodes(0, math.pi / 2)
    fit("(sin(r) - r) / r^3, in r^2", r**2, (np.sin(r) - r) / r**3, r**3 / np.sin(r), 4)


if __name__ == "__main__":
    main()
