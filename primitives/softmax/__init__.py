"""Softmax and log-softmax."""

from primdnn.primitives.softmax.descriptor import SoftmaxDesc
from primdnn.primitives.softmax.implementations import ReferenceSoftmax, VectorSoftmax

SoftmaxDesc.implementations = (VectorSoftmax, ReferenceSoftmax)

__all__ = ["SoftmaxDesc"]
