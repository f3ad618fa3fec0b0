"""Resampling in float64, as one dense matrix for each axis. Positions are exact fractions."""

from fractions import Fraction
from math import ceil, floor

import numpy as np

HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": floor,
    "ceil": ceil,
    "round_prefer_floor": lambda x: ceil(x - HALF),
    "round_prefer_ceil": lambda x: floor(x + HALF),
}


def _position(o, inputs, outputs, scale, coordinates):
    if coordinates in ("align_corners", "pytorch_half_pixel") and outputs == 1:
        return 0
    if coordinates == "align_corners":
        return Fraction(o * (inputs - 1), outputs - 1)
    if coordinates == "asymmetric":
        return o / scale
    shift = (inputs - outputs / scale) / 2 if coordinates == "half_pixel_symmetric" else 0
    return (o + HALF) / scale - HALF + shift


def _cubic(distance, a):
    near, far = [a + 2, -a - 3, 0, 1], [a, -5 * a, 8 * a, -4 * a]
    return np.polyval(near if distance <= 1 else far, float(distance))


def _matrix(
    algorithm,
    inputs,
    outputs,
    scale,
    coordinates="half_pixel",
    rounding=None,
    cubic_coefficient=-0.75,
):
    matrix = np.zeros((outputs, inputs))
    scale = Fraction(scale) if scale else Fraction(outputs, inputs)
    rounding = rounding or ("floor" if coordinates == "asymmetric" else "round_prefer_ceil")
    for o in range(outputs):
        x = _position(o, inputs, outputs, scale, coordinates)
        if algorithm == "nearest":
            taps = {ROUNDINGS[rounding](x): 1}
        elif algorithm == "linear":
            taps = {i: 1 - abs(x - i) for i in range(floor(x), floor(x) + 2)}
        else:
            around = range(floor(x) - 1, floor(x) + 3)
            taps = {i: _cubic(abs(x - i), cubic_coefficient) for i in around}
        for i, weight in taps.items():
            matrix[o, min(max(i, 0), inputs - 1)] += weight
    return matrix


def resample(x, algorithm, sizes, *, backward=False, scales=None, **fields):
    """`sizes` are those of the result; in a backward pass, of `diff_src`."""
    x = np.asarray(x, np.float64)
    for size, scale in zip(sizes, np.broadcast_to(scales, len(sizes)).tolist(), strict=True):
        ends = (size, x.shape[2]) if backward else (x.shape[2], size)
        matrix = _matrix(algorithm, *ends, scale, **fields)
        x = np.tensordot(x, matrix, (2, 0 if backward else 1))
    return x
