#pragma once
#include "product.h"

/* Outputs of one line that are summed at once. */
enum { DEPTHWISE_RUN = 7, DEPTHWISE_MAX_COLS = 256 };

/* A convolution whose groups are too small for a register tile, vectorised over output channels.
 * An item takes `block_height` by `block_width` outputs of `block_cols` channels. Inputs are
 * widened to f32 as they are loaded, less their zero point. Weights are
 * [vector][input channel of the group][tap][VLEN] floats. With `staged`, which is for whole vectors
 * of f32 with a channel to each group and one depth tap, an item first copies its inputs there. */
struct depthwise_params {
    struct image src;
    struct ref weights;
    int64_t cols, group_cols, block_cols, block_height, block_width;
    int prefetches; /* the tensors are too large to be in cache */
    struct ref sums, staged;
    struct output output;
};

/* The weight gradient of one input and one output channel per group, into [split][tap][channel].
 * Each split takes an even share of the output's `lines`. */
struct depthwise_gradient_params {
    struct image src, gradient;
    struct ref parts;
    int64_t channels, block_cols, lines, splits;
};
