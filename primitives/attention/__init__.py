"""Scaled dot-product attention."""

from primdnn.primitives.attention.descriptor import AttentionDesc
from primdnn.primitives.attention.implementations import (
    DecodingAttention,
    ReferenceAttention,
    RowAttention,
    TiledAttention,
    TiledAttentionBackward,
)

AttentionDesc.implementations = (
    TiledAttention,
    RowAttention,
    DecodingAttention,
    TiledAttentionBackward,
    ReferenceAttention,
)

__all__ = ["AttentionDesc"]
