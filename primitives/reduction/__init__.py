"""Reduction along any axes."""

from primdnn.primitives.reduction.descriptor import ReductionDesc
from primdnn.primitives.reduction.implementations import ReferenceReduction, VectorReduction

ReductionDesc.implementations = (VectorReduction, ReferenceReduction)

__all__ = ["ReductionDesc"]
