"""ROI pooling and ROI align."""

from primdnn.primitives.roi.descriptor import RoiAlignDesc, RoiPoolingDesc
from primdnn.primitives.roi.implementations import Channels, Planes, ReferenceRoi

RoiAlignDesc.implementations = RoiPoolingDesc.implementations = (Channels, Planes, ReferenceRoi)

__all__ = ["RoiAlignDesc", "RoiPoolingDesc"]
