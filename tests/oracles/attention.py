"""Attention in float64, through the whole score matrix."""

import numpy as np

from tests.oracles.softmax import softmax


def seen_keys(dims, mask=0, causal=False, window=None, key_lengths=None):
    """Which scores count, as booleans of `dims`: (batch, heads, queries, keys)."""
    batch, _, queries, keys = dims
    lengths = np.full(batch, keys) if key_lengths is None else np.int64(key_lengths)
    lengths, mask = lengths.reshape(-1, 1, 1, 1), np.asarray(mask)
    newest = np.arange(queries)[:, None] + (lengths - queries if causal == "bottom_right" else 0)
    age = newest - np.arange(keys)
    seen = (np.arange(keys) < lengths) & (
        mask if mask.dtype == bool else np.float64(mask) != -np.inf
    )
    if causal:
        seen = seen & (age >= 0) & (age < (window or np.inf))
    return np.broadcast_to(seen, dims)


def _product(weights, seen, rows):
    """`weights @ rows`, in which a term that is not seen counts for nothing, even a NaN."""
    if np.isfinite(rows).all():
        return np.where(seen, weights, 0) @ rows
    return np.where(seen[..., None], weights[..., None] * rows[:, :, None], 0).sum(3)


def _weights(query, key, mask=0, scale=None, **hiding):
    scale = (query.shape[3] or 1) ** -0.5 if scale is None else scale
    scores = query @ key.swapaxes(2, 3) * scale
    seen = seen_keys(scores.shape, mask, **hiding)
    added = 0 if np.asarray(mask).dtype == bool else np.float64(mask)
    return softmax(np.where(seen, scores + added, -np.inf)), seen, scale


def _for_each_head(query, *shared):
    return [np.float64(x).repeat(query.shape[1] // x.shape[1], 1) for x in (query, *shared)]


@np.errstate(invalid="ignore")
def attention(query, key, value, mask=0, **fields):
    query, key, value = _for_each_head(query, key, value)
    weights, seen, _ = _weights(query, key, mask, **fields)
    return _product(weights, seen, value)


@np.errstate(invalid="ignore")
def attention_gradients(query, key, value, diff_dst, mask=0, **fields):
    batch, heads = key.shape[:2]
    query, key, value, diff_dst = _for_each_head(query, key, value, diff_dst)
    weights, seen, scale = _weights(query, key, mask, **fields)
    slopes = diff_dst @ value.swapaxes(2, 3)
    mean = np.where(seen, weights * slopes, 0).sum(3, keepdims=True)
    diff_dots = weights * (slopes - mean) * scale

    def summed_over_queries(factors, rows):
        each = _product(factors.swapaxes(2, 3), seen.swapaxes(2, 3), rows)
        return each.reshape(batch, heads, query.shape[1] // heads, *each.shape[2:]).sum(2)

    return {
        "diff_query": _product(diff_dots, seen, key),
        "diff_key": summed_over_queries(diff_dots, query),
        "diff_value": summed_over_queries(weights, diff_dst),
    }
