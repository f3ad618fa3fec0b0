"""Shuffle: interleaves groups of channels."""

from primdnn.primitives.shuffle.descriptor import ShuffleDesc
from primdnn.primitives.shuffle.implementations import CopyShuffle, ReferenceShuffle, RowShuffle

ShuffleDesc.implementations = (CopyShuffle, RowShuffle, ReferenceShuffle)

__all__ = ["ShuffleDesc"]
