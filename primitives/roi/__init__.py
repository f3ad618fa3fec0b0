"""ROI pooling and ROI align."""

from primdnn.primitives.roi.descriptor import RoiAlignDesc, RoiPoolingDesc
from primdnn.primitives.roi.implementations import Channels, ReferenceRoi

RoiAlignDesc.implementations = RoiPoolingDesc.implementations = (Channels, ReferenceRoi)

__all__ = ["RoiAlignDesc", "RoiPoolingDesc"]
