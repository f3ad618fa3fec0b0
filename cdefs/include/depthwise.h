#pragma once
#include "product.h"

enum { DEPTHWISE_RUN = 7, DEPTHWISE_MAX_COLS = 128 };

/* A convolution whose groups are too small for a register tile, vectorised over output channels.
 * An item takes `block_height` by `block_width` outputs of `block_cols` channels. It first copies
 * their inputs to `staged` as floats, less the zero point and with zeros for padding, in planes of
 * [line][column][VLEN]: one plane for each vector, input channel of the group and depth tap.
 * Weights are [vector][input channel][tap][VLEN] floats. */
struct depthwise_params {
    struct image src;
    struct ref weights;
    int64_t cols, group_cols, block_cols, block_height, block_width;
    int64_t line_stride, plane_stride; /* in floats */
    struct ref staged, sums;
    struct output output;
};

/* The weight gradient of one input and one output channel per group, into [split][tap][channel].
 * Each split takes an even share of the output's `lines`. */
struct depthwise_gradient_params {
    struct image src, gradient;
    struct ref parts;
    int64_t channels, block_cols, lines, splits;
};
