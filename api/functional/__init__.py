"""One call on arrays, for every forward primitive.

Each function takes NumPy arrays or CPU DLPack tensors with any strides, the keywords of its
descriptor, and `out=`, whose layout and type it respects. It returns a NumPy array, in whichever
layout was fastest. Weights are packed on each call: `prepare` is for a layer that runs many times.
"""

from primdnn.functional._attention import attention
from primdnn.functional._elementwise import binary, eltwise, prelu, reduction
from primdnn.functional._indexing import (
    arg_max,
    arg_min,
    cumsum,
    gather,
    gather_elements,
    pad,
    rotary,
    scatter,
    scatter_elements,
    select,
    top_k,
)
from primdnn.functional._movement import cast, concat, reorder, reshape, shuffle, sum, transpose
from primdnn.functional._norms import batch_norm, group_norm, layer_norm, lrn, softmax
from primdnn.functional._pooling import adaptive_avg_pool, avg_pool, max_pool, roi_align, roi_pool
from primdnn.functional._products import conv, deconv, inner_product, matmul
from primdnn.functional._resampling import resampling
from primdnn.functional._rnn import rnn

__all__ = [
    "adaptive_avg_pool",
    "arg_max",
    "arg_min",
    "attention",
    "avg_pool",
    "batch_norm",
    "binary",
    "cast",
    "concat",
    "conv",
    "cumsum",
    "deconv",
    "eltwise",
    "gather",
    "gather_elements",
    "group_norm",
    "inner_product",
    "layer_norm",
    "lrn",
    "matmul",
    "max_pool",
    "pad",
    "prelu",
    "reduction",
    "reorder",
    "resampling",
    "reshape",
    "rnn",
    "roi_align",
    "roi_pool",
    "rotary",
    "scatter",
    "scatter_elements",
    "select",
    "shuffle",
    "softmax",
    "sum",
    "top_k",
    "transpose",
]
