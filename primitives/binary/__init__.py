"""Binary and sum: tensors combined element by element."""

from primdnn.primitives.binary.descriptor import BinaryDesc, SumDesc
from primdnn.primitives.binary.implementations import ReferenceBinary, VectorBinary

BinaryDesc.implementations = SumDesc.implementations = (VectorBinary, ReferenceBinary)

__all__ = ["BinaryDesc", "SumDesc"]
