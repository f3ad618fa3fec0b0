"""Attention."""

from __future__ import annotations

from collections.abc import Sequence

import primdnn as dnn
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.engine.untraced import untraced
from primdnn.functional._call import call
from primdnn.functional._numbers import as_indices


@untraced
def attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    mask: TensorLike | None = None,
    *,
    scale: float | None = None,
    causal: bool | str = False,
    window: int | None = None,
    key_lengths: TensorLike | Sequence[int] | None = None,
    out: TensorLike | None = None,
) -> Array:
    """Scaled dot-product attention on (batch, heads, length, size).

    A floating `mask` is added to the scores, and a bool one hides the keys where it is false.
    """
    tensors = {"query": query, "key": key, "value": value, "mask": mask}
    tensors["key_lengths"] = as_indices("key_lengths", key_lengths)
    return call(dnn.AttentionDesc, tensors, out, scale=scale, causal=causal, window=window)
