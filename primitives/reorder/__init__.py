"""Reorder, cast, transpose and reshape: copies that move elements, and may convert them."""

from primdnn.primitives.reorder.descriptor import CastDesc, ReorderDesc, ReshapeDesc, TransposeDesc
from primdnn.primitives.reorder.implementations import (
    Cast,
    Copy,
    ReferenceCast,
    ReferenceReorder,
    ReferenceReshape,
    ReferenceTranspose,
    Reshape,
    Transpose,
)

ReorderDesc.implementations = (Copy, ReferenceReorder)
CastDesc.implementations = (Cast, ReferenceCast)
TransposeDesc.implementations = (Transpose, ReferenceTranspose)
ReshapeDesc.implementations = (Reshape, ReferenceReshape)

__all__ = ["CastDesc", "ReorderDesc", "ReshapeDesc", "TransposeDesc"]
