"""PReLU and its gradients in float64."""

import numpy as np


def prelu(src, weights):
    return np.where(src < 0, np.float64(src) * np.float64(weights), np.float64(src))


def prelu_gradients(src, weights, diff_dst):
    src, weights, diff_dst = map(np.float64, (src, weights, diff_dst))
    owners = np.broadcast_to(np.arange(weights.size).reshape(weights.shape), src.shape)
    sums = np.bincount(owners.ravel(), np.where(src > 0, 0, diff_dst * src).ravel(), weights.size)
    diff_src = np.where(src > 0, diff_dst, diff_dst * weights)
    return {"diff_src": diff_src, "diff_weights": sums.reshape(weights.shape)}
