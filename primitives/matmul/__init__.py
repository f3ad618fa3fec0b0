"""Matrix multiplication."""

from primdnn.primitives.matmul.descriptor import MatmulDesc
from primdnn.primitives.matmul.implementations import Gemv, PackedMatmul, ReferenceMatmul

MatmulDesc.implementations = (PackedMatmul, Gemv, ReferenceMatmul)

__all__ = ["MatmulDesc"]
