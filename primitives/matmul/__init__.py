"""Matrix multiplication."""

from primdnn.primitives.common.matrix import MATRIX_PRODUCTS
from primdnn.primitives.common.matrix.narrow import NarrowBf16, NarrowInt8
from primdnn.primitives.matmul.descriptor import MatmulDesc
from primdnn.primitives.matmul.reference import ReferenceMatmul

MatmulDesc.implementations = (NarrowBf16, NarrowInt8, *MATRIX_PRODUCTS, ReferenceMatmul)

__all__ = ["MatmulDesc"]
