"""Binary and sum: tensors combined element by element."""

from primdnn.primitives.binary.descriptor import BinaryDesc, SumDesc
from primdnn.primitives.binary.implementations import ReferenceFold, VectorFold

BinaryDesc.implementations = SumDesc.implementations = (VectorFold, ReferenceFold)

__all__ = ["BinaryDesc", "SumDesc"]
