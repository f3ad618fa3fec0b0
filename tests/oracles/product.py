"""Convolution, its gradients and quantized arithmetic, in float64, which holds any s32 sum."""

import itertools

import numpy as np


def _each(value, rank):
    return [value] * rank if isinstance(value, int) else list(value)


def _pairs(padding, rank):
    return [(p, p) if isinstance(p, int) else tuple(p) for p in _each(padding, rank)]


def _taps(inputs, outputs, kernel, strides, padding, dilation):
    """For each tap: the outputs that read inside the input, and the inputs that they read."""
    rank = len(inputs)
    geometry = [
        *zip(_each(strides, rank), _pairs(padding, rank), _each(dilation, rank), strict=True)
    ]
    for tap in itertools.product(*map(range, kernel)):
        reading, read = [], []
        for axis, (stride, (before, _), gap) in enumerate(geometry):
            places = np.arange(outputs[axis]) * stride - before + tap[axis] * gap
            inside = (places >= 0) & (places < inputs[axis])
            reading.append(np.flatnonzero(inside))
            read.append(places[inside])
        yield (..., *tap), (..., *np.ix_(*reading)), (..., *np.ix_(*read))


def _grouped(a, groups, axis=1):
    shape = (*a.shape[:axis], groups, a.shape[axis] // groups, *a.shape[axis + 1 :])
    return np.asarray(a, np.float64).reshape(shape)


def _joined(a):
    return a.reshape(a.shape[0], a.shape[1] * a.shape[2], *a.shape[3:])


def output_size(inputs, kernel, strides=1, padding=0, dilation=1, **_):
    rank = len(inputs)
    axes = inputs, kernel, _each(strides, rank), _pairs(padding, rank), _each(dilation, rank)
    return [(i + sum(p) - (k - 1) * d - 1) // s + 1 for i, k, s, p, d in zip(*axes, strict=True)]


def convolution(x, w, strides=1, padding=0, dilation=1, groups=1):
    outputs = output_size(x.shape[2:], w.shape[2:], strides, padding, dilation)
    x, w = _grouped(x, groups), _grouped(w, groups, 0)
    y = np.zeros((x.shape[0], groups, w.shape[1], *outputs))
    for tap, to, of in _taps(x.shape[3:], outputs, w.shape[3:], strides, padding, dilation):
        y[to] += np.einsum("ngc...,goc->ngo...", x[of], w[tap])
    return _joined(y)


def adjoint(y, w, inputs, strides=1, padding=0, dilation=1, groups=1):
    y, w = _grouped(y, groups), _grouped(w, groups, 0)
    x = np.zeros((y.shape[0], groups, w.shape[2], *inputs))
    for tap, of, to in _taps(inputs, y.shape[3:], w.shape[3:], strides, padding, dilation):
        x[to] += np.einsum("ngo...,goc->ngc...", y[of], w[tap])
    return _joined(x)


def weights_gradient(x, y, kernel, strides=1, padding=0, dilation=1, groups=1):
    x, y = _grouped(x, groups), _grouped(y, groups)
    w = np.zeros((groups, y.shape[2], x.shape[2], *kernel))
    axes = "pqr"[: len(kernel)]
    for tap, at_y, at_x in _taps(x.shape[3:], y.shape[3:], kernel, strides, padding, dilation):
        w[tap] = np.einsum(f"ngo{axes},ngc{axes}->goc", y[at_y], x[at_x])
    return w.reshape(groups * y.shape[2], *w.shape[2:])


def by_channel(vector, like):
    return np.reshape(vector, (-1,) + (1,) * (like.ndim - 2))


def quantize(x, dtype, scale=1, zero_point=0):
    """The last steps of the quantized arithmetic, which are defined in f32."""
    x = np.asarray(x, np.float32) / np.asarray(scale, np.float32)
    if not np.issubdtype(dtype, np.integer):
        return (x + np.float32(zero_point)).astype(dtype)
    x = np.where(np.isnan(x), np.float32(0), x) + np.float32(zero_point)
    limits = np.iinfo(dtype)
    return np.rint(np.clip(x.astype(np.float64), limits.min, limits.max)).astype(dtype)
