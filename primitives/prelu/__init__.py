"""PReLU: a leaky ReLU whose slopes are a tensor."""

from primdnn.primitives.binary.implementations import ReferenceBinary, VectorBinary
from primdnn.primitives.prelu.backward import ReferencePreluBackward, VectorPreluBackward
from primdnn.primitives.prelu.descriptor import PreluDesc

PreluDesc.implementations = (VectorBinary, ReferenceBinary)
PreluDesc.backward_implementations = (VectorPreluBackward, ReferencePreluBackward)

__all__ = ["PreluDesc"]
