"""Softmax in float64."""

import numpy as np


def softmax(x, axis=-1, log=False):
    x = np.asarray(x, np.float64)
    with np.errstate(all="ignore"):
        shifted = x - x.max(axis, keepdims=True, initial=-1e300)
        total = np.exp(shifted).sum(axis, keepdims=True)
        logs = shifted - np.log(np.where(total == 0, 1, total))
    return logs if log else np.exp(logs)


def softmax_backward(y, diff, axis=-1, log=False):
    y, diff = np.asarray(y, np.float64), np.asarray(diff, np.float64)
    if log:
        return diff - np.exp(y) * diff.sum(axis, keepdims=True)
    return y * (diff - (y * diff).sum(axis, keepdims=True))
