"""Attention in float64, through the whole score matrix."""

import numpy as np

from tests.oracles.softmax import softmax


def attention(query, key, value, mask=0, scale=None, causal=False):
    key, value = (np.float64(x).repeat(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scale = (query.shape[3] or 1) ** -0.5 if scale is None else scale
    scores = np.float64(query) @ key.swapaxes(2, 3) * scale + np.float64(mask)
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf)
    return softmax(scores) @ value
