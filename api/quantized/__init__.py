"""MXNet's operators on (data, min, max), with the numbers of its oneDNN back end.

Each function also takes `stream`, `out` and `req`, and has finished when it returns. `out` is a
`QuantizedTensor`, whose range is updated too, or an array. `req` is `write`; `inplace`, for an
`out` that shares memory with the input; `add`, which adds raw codes and saturates; or `null`,
which writes nothing. The last two need `out`.
"""

from primdnn.quantized._convert import dequantize, quantize, requantize
from primdnn.quantized._move import pooling, reshape, transpose
from primdnn.quantized._tensor import QuantizedTensor

__all__ = [
    "QuantizedTensor",
    "dequantize",
    "pooling",
    "quantize",
    "requantize",
    "reshape",
    "transpose",
]
