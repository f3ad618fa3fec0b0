"""Reorder, transpose and reshape: copies that move elements, and may convert them."""

from primdnn.primitives.reorder.descriptor import ReorderDesc, ReshapeDesc, TransposeDesc
from primdnn.primitives.reorder.implementations import (
    Copy,
    ReferenceReorder,
    ReferenceReshape,
    ReferenceTranspose,
    Reshape,
    Transpose,
)

ReorderDesc.implementations = (Copy, ReferenceReorder)
TransposeDesc.implementations = (Transpose, ReferenceTranspose)
ReshapeDesc.implementations = (Reshape, ReferenceReshape)

__all__ = ["ReorderDesc", "ReshapeDesc", "TransposeDesc"]
