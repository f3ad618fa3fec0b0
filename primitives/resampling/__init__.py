"""Resampling: nearest, linear and cubic resizing."""

from primdnn.primitives.resampling.descriptor import ResamplingDesc
from primdnn.primitives.resampling.implementations import (
    Channels,
    Copy,
    Pixels,
    ReferenceResampling,
    Rows,
)

ResamplingDesc.implementations = (Channels, Pixels, Rows, Copy, ReferenceResampling)

__all__ = ["ResamplingDesc"]
