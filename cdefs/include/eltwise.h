#pragma once
#include "core.h"

enum eltwise_algorithm {
    ELTWISE_RELU,
    ELTWISE_CLIP,
    ELTWISE_LINEAR,
    ELTWISE_CLIP_V2,
    ELTWISE_ABS,
    ELTWISE_SQUARE,
    ELTWISE_SQRT,
    ELTWISE_ROUND,
    ELTWISE_HARDSIGMOID,
    ELTWISE_HARDSWISH,
    ELTWISE_NEG,
    ELTWISE_RECIPROCAL,
    ELTWISE_RSQRT,
    ELTWISE_FLOOR,
    ELTWISE_CEIL,
    ELTWISE_SIGN,
    ELTWISE_NOT,
    ELTWISE_EXP,
    ELTWISE_ERF,
    ELTWISE_LOG1P,
    ELTWISE_EXPM1,
    ELTWISE_SIN,
    ELTWISE_COS,
    ELTWISE_LOG,
    ELTWISE_POW,
    ELTWISE_TANH,
    ELTWISE_ELU,
    ELTWISE_LOGISTIC,
    ELTWISE_SWISH,
    ELTWISE_SOFT_RELU,
    ELTWISE_MISH,
    ELTWISE_GELU_TANH,
    ELTWISE_GELU_ERF
};

struct eltwise {
    enum eltwise_algorithm algorithm;
    float alpha, beta;
};

/* `count` contiguous floats, `block` to an item. The backward pass writes the slope at `src` times
 * `diff_dst`; with `use_dst`, `src` holds the forward pass's results. */
struct eltwise_params {
    struct eltwise op;
    int use_dst;
    struct ref src, diff_dst, dst;
    int64_t count, block;
};

struct reference_eltwise_backward_params {
    struct eltwise op;
    int use_dst;
    struct tensor data, diff_dst, diff_src;
    int64_t count, block;
};
