"""Eltwise: an activation on each element."""

from primdnn.primitives.eltwise.descriptor import EltwiseDesc
from primdnn.primitives.eltwise.implementations import ReferenceEltwise, VectorEltwise

EltwiseDesc.implementations = (VectorEltwise, ReferenceEltwise)

__all__ = ["EltwiseDesc"]
