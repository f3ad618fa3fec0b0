"""Local response normalization in float64, with each window as a matrix of ones."""

import numpy as np


def _window_sums(x, size, algorithm, *, mirrored=False):
    for axis in [1] if algorithm == "across_channels" else range(2, x.ndim):
        ahead = np.arange(x.shape[axis]) - np.arange(x.shape[axis])[:, None]
        window = (ahead >= -(size // 2)) & (ahead <= (size - 1) // 2)
        terms = np.moveaxis(x, axis, -1)[..., None, :]
        x = np.moveaxis(np.where(window.T if mirrored else window, terms, 0).sum(-1), -1, axis)
    return x


@np.errstate(invalid="ignore", divide="ignore")
def lrn(x, size, algorithm="across_channels", alpha=1e-4, beta=0.75, k=1.0, diff_dst=None):
    """The result; or, given `diff_dst`, the gradient of `x`."""
    x = np.asarray(x, np.float64)
    factor = alpha / size ** (1 if algorithm == "across_channels" else x.ndim - 2)
    base = k + factor * _window_sums(x * x, size, algorithm)
    if diff_dst is None:
        return x * base**-beta
    diff_base = -beta * np.float64(diff_dst) * x * base ** (-beta - 1)
    diff_squares = factor * _window_sums(diff_base, size, algorithm, mirrored=True)
    return np.float64(diff_dst) * base**-beta + 2 * x * diff_squares
