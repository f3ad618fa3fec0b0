"""Concat: tensors joined along an axis."""

from primdnn.primitives.concat.descriptor import ConcatDesc
from primdnn.primitives.concat.implementations import Copies, ReferenceConcat

ConcatDesc.implementations = (Copies, ReferenceConcat)

__all__ = ["ConcatDesc"]
