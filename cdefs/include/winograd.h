#pragma once
#include "product.h"

/* Winograd's F(m x m, 3 x 3), for m of 2 or 4, has (m + 2)^2 points. Weights are packed as
 * [panel][point][depth tap][channel][columns]. Strides count elements, and are for the output
 * channel, the input channel and the three taps. The points of s8 weights are scaled to
 * integers, and stored as s16, two channels to a word. */
struct winograd_weights_params {
    struct ref src, dst;
    enum data_type type;
    int m;
    int64_t cols, channels, depth_taps, strides[5];
};

/* `lines` holds m lines of LINE_PIXELS outputs, on their way to the epilogue. */
enum { LINE_PIXELS = 32 };

/* Rows are tiles of m x m outputs that lie a dilation apart. `inputs` gets the transformed source
 * as [point][row][depth tap][channel]. If it is per thread, each item fills its own;
 * otherwise an earlier job does, `input_rows` rows to an item. Its strides count floats. An item
 * takes `pass_cols` columns at a time from products to outputs. */
struct winograd_params {
    struct image src;
    struct ref weights;
    int m;
    int64_t depth; /* words to a depth tap */
    int64_t tiles_high, tiles_wide, point_stride, row_stride, input_rows, block_depth, pass_cols;
    struct blocking blocking;
    struct ref inputs, products, lines;
    struct output output;
};
