"""Inner product: a fully connected layer, in every direction."""

from primdnn.primitives.inner_product.descriptor import InnerProductDesc
from primdnn.primitives.inner_product.implementations import (
    GemvInnerProduct,
    InnerProductGradient,
    PackedInnerProduct,
    ReferenceInnerProduct,
)

InnerProductDesc.implementations = (
    PackedInnerProduct,
    GemvInnerProduct,
    InnerProductGradient,
    ReferenceInnerProduct,
)

__all__ = ["InnerProductDesc"]
