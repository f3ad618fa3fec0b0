/* Winograd's F(4 x 4, 3 x 3) on f32, for weights that change from one run to the next. */
#pragma once
#include "winograd.h"

/* The channels whose weights, or whose gradients, are transformed at a time. */
enum { WINOGRAD_SLICE = 32, WINOGRAD_STRIP = 16 };

/* As `winograd` with shared inputs, but the weights are plain. An item transforms WINOGRAD_SLICE
 * channels of its columns into `panel`, as [point][channel][column], just before it uses them. */
struct winograd_plain_params {
    struct winograd_params product;
    struct winograd_weights_params weights;
    struct ref panel;
};

/* The weights' gradient, as [split][y channel][tap][x channel]. Each of `splits` takes its share of
 * the `tiles`, `block_tiles` at a time. An item has `block_x` channels of x and `block_y` of y. `x`
 * gives only the source and its tiles. The last three buffers belong to a thread. */
struct winograd_gradient_params {
    struct winograd_params x;
    struct image y;
    int64_t tiles, block_tiles, splits, block_x, block_y;
    struct ref parts, x_points, y_points, products;
};
