#pragma once
#include "product.h"

/* The adjoint of a depthwise convolution of f32, with strides of 2 on two axes and no dilation. The
 * windows' outputs are `src`. Weights are [tap][channel], and `bias` may be absent. */
struct depthwise_adjoint_params {
    struct image src, dst;
    struct ref weights, bias;
    int64_t cell_rows;
};
