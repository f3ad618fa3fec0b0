"""Scaled dot-product attention."""

from primdnn.primitives.attention.descriptor import AttentionDesc
from primdnn.primitives.attention.implementations import (
    ReferenceAttention,
    RowAttention,
    TiledAttention,
)

AttentionDesc.implementations = (TiledAttention, RowAttention, ReferenceAttention)

__all__ = ["AttentionDesc"]
