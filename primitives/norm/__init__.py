"""Layer, RMS, batch and group normalization."""

from primdnn.primitives.norm.channels import ChannelNorm
from primdnn.primitives.norm.descriptor import BatchNormDesc, GroupNormDesc, LayerNormDesc
from primdnn.primitives.norm.layer import LayerNorm
from primdnn.primitives.norm.reference import ReferenceNorm

LayerNormDesc.implementations = (LayerNorm, ReferenceNorm)
BatchNormDesc.implementations = GroupNormDesc.implementations = (ChannelNorm, ReferenceNorm)

__all__ = ["BatchNormDesc", "GroupNormDesc", "LayerNormDesc"]
