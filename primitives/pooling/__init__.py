"""Max and average pooling."""

from primdnn.primitives.pooling.descriptor import PoolingDesc
from primdnn.primitives.pooling.implementations import Channels, Planes, ReferencePooling, Rows

PoolingDesc.implementations = (Channels, Planes, Rows, ReferencePooling)

__all__ = ["PoolingDesc"]
