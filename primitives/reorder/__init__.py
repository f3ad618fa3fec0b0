"""Reorder: a copy between any two layouts and types."""

from primdnn.primitives.reorder.descriptor import ReorderDesc
from primdnn.primitives.reorder.implementations import Copy, ReferenceReorder

ReorderDesc.implementations = (Copy, ReferenceReorder)

__all__ = ["ReorderDesc"]
