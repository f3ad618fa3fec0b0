#pragma once
#include "include/resampling.h"
#include "simd.h"

struct matrix {
    int32_t *first, *count;
    float *weights;
    int64_t pitch;
};

INLINE struct matrix matrix_of(const struct context *ctx, const struct resampling_axis *a)
{
    return (struct matrix){at(ctx, a->first), at(ctx, a->count), at(ctx, a->weights), a->pitch};
}
