"""Local response normalization."""

from primdnn.primitives.lrn.descriptor import LrnDesc
from primdnn.primitives.lrn.implementations import ReferenceLrn, VectorLrn

LrnDesc.implementations = (VectorLrn, ReferenceLrn)

__all__ = ["LrnDesc"]
