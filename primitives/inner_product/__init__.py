"""Inner product: a fully connected layer, in every direction."""

from primdnn.primitives.common.matrix import MATRIX_PRODUCTS
from primdnn.primitives.common.matrix.split import GradientGemm
from primdnn.primitives.inner_product.descriptor import InnerProductDesc
from primdnn.primitives.inner_product.reference import ReferenceInnerProduct

InnerProductDesc.implementations = (*MATRIX_PRODUCTS, GradientGemm, ReferenceInnerProduct)

__all__ = ["InnerProductDesc"]
