"""The norms in float64, forward and backward."""

import numpy as np


def norm(kind, x, scale, shift, diff, *, epsilon=1e-5, groups=1, rms=False):
    """Every output of `layer`, `batch` or `group` norm, by name."""
    x, diff = np.asarray(x, np.float64), np.asarray(diff, np.float64)
    channel_axis = x.ndim - 1 if kind == "layer" else 1
    others = tuple(axis for axis in range(x.ndim) if axis != channel_axis)
    scale, shift = (np.expand_dims(np.float64(v), others) for v in (scale, shift))
    shape = (len(x), groups, -1) if kind == "group" else x.shape
    axes = others if kind == "batch" else -1

    def average(values):
        return values.reshape(shape).mean(axes, keepdims=True)

    def spread(statistic):
        return np.broadcast_to(statistic, x.reshape(shape).shape).reshape(x.shape)

    mean = average(np.zeros_like(x) if rms else x)
    variance = average((x - spread(mean)) ** 2)
    deviation = spread(np.sqrt(variance + epsilon))
    y, scaled = (x - spread(mean)) / deviation, diff * scale
    through_mean = 0 if rms else spread(average(scaled))
    return {
        "dst": y * scale + shift,
        "mean": mean.squeeze(axes),
        "variance": variance.squeeze(axes),
        "diff_src": (scaled - through_mean - y * spread(average(scaled * y))) / deviation,
        "diff_scale": (diff * y).sum(others),
        "diff_shift": diff.sum(others),
    }
