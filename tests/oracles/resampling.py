"""Resampling in float64, as one dense matrix for each axis."""

from fractions import Fraction

import numpy as np


def _matrix(algorithm, inputs, outputs):
    centres = [Fraction(2 * o + 1, 2) * inputs / outputs for o in range(outputs)]
    if algorithm == "nearest":
        return np.eye(inputs)[[int(centre) for centre in centres]]
    points = np.clip(np.array(centres, np.float64) - 0.5, 0, inputs - 1)
    return np.maximum(1 - np.abs(points[:, None] - np.arange(inputs)), 0)


def resample(x, algorithm, sizes, *, backward=False):
    """`sizes` are those of the result; in a backward pass, of `diff_src`."""
    x = np.asarray(x, np.float64)
    for size in sizes:
        given = x.shape[2]
        matrix = _matrix(algorithm, size, given).T if backward else _matrix(algorithm, given, size)
        x = np.tensordot(x, matrix, (2, 1))
    return x
