#pragma once
#include "product.h"

/* Outputs of one line that are summed at once. */
enum { DEPTHWISE_RUN = 7, DEPTHWISE_MAX_COLS = 256, DEPTHWISE_MAX_LINES = 32 };

/* A convolution whose groups are too small for a register tile, vectorised over output channels.
 * An item takes `block_height` by `block_width` outputs of `block_cols` channels. Inputs are
 * widened to f32, less their zero point. Weights are
 * [vector][input channel of the group][tap][VLEN] floats. `depthwise` keeps `ring_lines` lines of
 * `ring_pixels` inputs in `ring` for each depth tap; `small_groups` has no ring. */
struct depthwise_params {
    struct image src;
    struct ref weights;
    int64_t cols, group_cols, block_cols, block_height, block_width;
    int64_t sum_lines; /* finished together, which needs them to follow each other in the result */
    int64_t ring_lines, ring_pixels;
    int prefetches; /* the tensors are f32, and too large to be in cache */
    struct ref sums, ring;
    struct output output;
};

/* The weight gradient of one input and one output channel per group, into [split][tap][channel].
 * Each split takes an even share of the output's `lines`. */
struct depthwise_gradient_params {
    struct image src, gradient;
    struct ref parts;
    int64_t channels, block_cols, lines, splits;
};
