#pragma once
#include "include/winograd.h"
#include "kernel.h"

/* Up to a vector of columns from `col` on, and a run of channels, at one depth tap. */
struct filters {
    int64_t col, depth_tap, channel, channels;
};

/* Transforms f32 weights. Each channel gets a whole vector at each point. Strides count floats. */
#define transform_filters BASE_NAME(transform_filters)
void transform_filters(const struct winograd_weights_params *p, const struct context *ctx,
                       struct filters f, float *dst, int64_t channel_stride, int64_t point_stride);
