"""Resampling: nearest and linear resizing."""

from primdnn.primitives.resampling.descriptor import ResamplingDesc
from primdnn.primitives.resampling.implementations import Channels, ReferenceResampling, Rows

ResamplingDesc.implementations = (Channels, Rows, ReferenceResampling)

__all__ = ["ResamplingDesc"]
