"""Scaled dot-product attention."""

from primdnn.primitives.attention.descriptor import AttentionDesc
from primdnn.primitives.attention.implementations import (
    ReferenceAttention,
    RowAttention,
    TiledAttention,
    TiledAttentionBackward,
)

AttentionDesc.implementations = (
    TiledAttention,
    RowAttention,
    TiledAttentionBackward,
    ReferenceAttention,
)

__all__ = ["AttentionDesc"]
