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


def _adaptive_means(inputs, outputs):
    """The (outputs, inputs) matrix of one axis."""
    i, x = np.ogrid[:outputs, :inputs]
    inside = (x >= i * inputs // outputs) & (x < -(-(i + 1) * inputs // outputs))
    return inside / inside.sum(1, keepdims=True)


def adaptive_pool(x, sizes):
    x = np.asarray(x, np.float64)
    for size in sizes:
        x = np.tensordot(x, _adaptive_means(x.shape[2], size), (2, 1))
    return x


def adaptive_pool_backward(diff_dst, inputs):
    for size in inputs:
        diff_dst = np.tensordot(diff_dst, _adaptive_means(size, diff_dst.shape[2]), (2, 0))
    return diff_dst
