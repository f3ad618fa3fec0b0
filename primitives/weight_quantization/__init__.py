"""The search behind `quantize_weights`, for the codes and scales that best stand for weights."""

from primdnn.primitives.weight_quantization.descriptor import WeightQuantizationDesc
from primdnn.primitives.weight_quantization.implementations import Search

WeightQuantizationDesc.implementations = (Search,)

__all__ = ["WeightQuantizationDesc"]
