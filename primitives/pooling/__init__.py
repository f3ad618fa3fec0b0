"""Max and average pooling."""

from primdnn.primitives.pooling.backward import PlanesBackward
from primdnn.primitives.pooling.descriptor import AdaptivePoolingDesc, PoolingDesc
from primdnn.primitives.pooling.implementations import (
    Channels,
    Planes,
    ReferencePooling,
    Rows,
    Windows,
)

PoolingDesc.implementations = AdaptivePoolingDesc.implementations = (
    Channels,
    Planes,
    Rows,
    Windows,
    PlanesBackward,
    ReferencePooling,
)

__all__ = ["AdaptivePoolingDesc", "PoolingDesc"]
