"""Pooling in float64, from padded copies."""

from itertools import product

import numpy as np


def _windows(x, fill, overhang, kernel, strides=None, padding=0, dilation=1, ceil_mode=False):
    """Every window, with its taps on a new first axis."""

    def each(value):
        return (value,) * (x.ndim - 2) if isinstance(value, int) else value

    slices, beyond = [], [(0, 0)] * 2
    axes = zip(*map(each, (kernel, strides or kernel, padding, dilation)), strict=True)
    for axis, (k, s, pad, d) in enumerate(axes, 2):
        before, after = (pad, pad) if isinstance(pad, int) else pad
        size, extent = x.shape[axis], (k - 1) * d + 1
        room = size + before + after - extent
        count = (-(-room // s) if ceil_mode else room // s) + 1
        if ceil_mode and (count - 1) * s >= size + before:
            count -= 1
        widths = [(0, 0)] * x.ndim
        widths[axis] = (before, max(after, 0))
        x = np.pad(x, widths, constant_values=fill).take(range(size + before + after), axis)
        beyond.append((0, s + extent))
        slices.append([slice(t * d, t * d + count * s, s) for t in range(k)])
    x = np.pad(x, beyond, constant_values=overhang)
    return np.stack([x[(..., *tap)] for tap in product(*slices)])


def _divisors(shape, algorithm, window):
    ones = np.ones((1, 1, *shape[2:]))
    return np.maximum(_windows(ones, algorithm == "avg_include_padding", 0, **window).sum(0), 1)


def pool(x, algorithm, **window):
    x = np.asarray(x, np.float64)
    if algorithm == "max":
        return _windows(x, -np.inf, -np.inf, **window).max(0)
    with np.errstate(invalid="ignore"):
        return _windows(x, 0, 0, **window).sum(0) / _divisors(x.shape, algorithm, window)


def pool_backward(x, diff_dst, algorithm, **window):
    x, diff_dst = np.asarray(x, np.float64), np.asarray(diff_dst, np.float64)
    places = _windows(np.arange(x.size).reshape(x.shape), x.size, x.size, **window)
    if algorithm == "max":
        best = _windows(x, -np.inf, -np.inf, **window).argmax(0)
        places = np.take_along_axis(places, best[None], 0)
    else:
        diff_dst = diff_dst / _divisors(x.shape, algorithm, window)
    shares = np.broadcast_to(diff_dst, places.shape)
    return np.bincount(places.ravel(), shares.ravel(), x.size + 1)[:-1].reshape(x.shape)
