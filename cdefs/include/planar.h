#pragma once
#include "product.h"

/* The most vectors of outputs that are summed at once, and so the slack that buffers need. */
enum { PLANAR_VECTORS = 8 };

/* A convolution of f32 planes, with vectors along the width. An item takes `block_height` by
 * `block_width` outputs of `block_filters` of a group's `filters`.
 *
 * It copies the inputs of `block_channels` channels at a time into `patch`, with their padding. A
 * stride of s splits a plane into up to s `parts` on that axis, so that each tap reads neighbouring
 * floats for neighbouring outputs. A part has `lines` lines, `pitch` floats apart.
 *
 * Weights are read in place. Their strides count bytes, and are for the group, the filter, the
 * channel and the three taps. The epilogue's columns are the width. */
struct planar_params {
    struct image src;
    struct ref weights;
    int64_t groups, filters, weight_strides[6];
    int64_t block_filters, block_channels, block_height, block_width;
    int64_t parts[2], lines, pitch, sums_stride;
    struct ref patch, taps, sums;
    struct epilogue epilogue;
};
