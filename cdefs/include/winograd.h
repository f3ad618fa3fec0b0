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

/* The most pairs of points, outputs and taps of a tile along one axis. */
enum { WINOGRAD_PAIRS = 4, WINOGRAD_OUTPUTS = 5, WINOGRAD_TERMS = 7 };

/* Float weights as [panel][point][run][channel][columns]. Each is the sum of `terms` plain ones,
 * which lie at offsets[run][term], times factors[point][term]. An offset of INT64_MIN ends its run
 * early. Offsets and strides count elements. */
struct winograd_line_weights_params {
    struct ref src, dst;
    enum data_type type;
    int64_t cols, channels, col_stride, channel_stride, points, runs, terms;
    const int64_t *offsets;
    const float *factors;
};

/* What a tile is: m x m outputs, or m along one axis. They lie a dilation apart. */
enum winograd_form { WINOGRAD_SQUARE, WINOGRAD_LINE };

/* The points are 0, plus and minus each root, and infinity. The sum runs over the taps of the other
 * axes, then `chunks`, the phases of the stride and the channels. `product` is the monic polynomial
 * that is zero at the square of each root, and each quotient lacks one of its factors. They start
 * at degree 0, and so do each root's `powers`. */
struct winograd_line {
    int axis;
    int64_t chunks;
    float product[WINOGRAD_PAIRS], quotients[WINOGRAD_PAIRS][WINOGRAD_PAIRS];
    float powers[WINOGRAD_PAIRS][WINOGRAD_OUTPUTS];
};

/* A tensor that the tiles pass through at an even rate. `at` is a little ahead of the first tile.
 */
struct stream {
    struct ref at;
    int64_t bytes_per_tile;
};

/* `lines` holds m + 1 lines of LINE_PIXELS outputs, on their way to the epilogue. */
enum { LINE_PIXELS = 32 };

/* Rows are tiles. `inputs` gets the transformed source as [point][row][depth tap][word]. If it is
 * per thread, each item fills its own; otherwise an earlier job does, `input_rows` rows to an item.
 * Its strides count floats. An item takes `pass_cols` columns at a time from products to outputs.
 * The products fetch the `streams` ahead if there are any, and otherwise the weights. */
struct winograd_params {
    enum winograd_form form;
    struct image src;
    struct ref weights;
    int m;
    int64_t points, depth_taps, depth; /* words to a depth tap */
    int64_t tiles_high, tiles_wide, point_stride, row_stride, input_rows, block_depth, pass_cols;
    struct winograd_line line;
    int64_t stream_count;
    struct stream streams[3];
    struct blocking blocking;
    struct ref inputs, products, lines;
    struct output output;
};
