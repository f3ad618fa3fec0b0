#pragma once
#include "product.h"

/* Moves f32 between an image and `columns`, which has a value for each group, channel, tap and
 * output pixel, at strides that count floats. `unfold` copies the inputs there, and leaves the
 * places of padding alone. `fold` adds each value to the input that it belongs to. An item owns
 * `block_height` by `block_width` inputs of `block_channels` channels of one group. */
struct unfold_params {
    struct image image;
    struct ref columns;
    int64_t groups, group_stride, channel_stride, tap_stride, pixel_stride;
    int64_t block_channels, block_height, block_width;
};
