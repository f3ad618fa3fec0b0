"""Attention."""

from __future__ import annotations

import primdnn as dnn
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.functional._call import call


def attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    mask: TensorLike | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    out: TensorLike | None = None,
) -> Array:
    """Scaled dot-product attention on (batch, heads, length, size). `mask` is added to scores."""
    tensors = {"query": query, "key": key, "value": value, "mask": mask}
    return call(dnn.AttentionDesc, tensors, out, scale=scale, causal=causal)
