#pragma once
#include "include/eltwise.h"
#include "simd.h"

/* Any number of floats. `dst` may be `src`. */
#define eltwise_run BASE_NAME(eltwise_run)
void eltwise_run(const struct eltwise *op, const f32 *src, f32 *dst, int64_t count);

INLINE void eltwise_apply(const struct eltwise *op, float *data, int64_t count)
{
    eltwise_run(op, data, data, count);
}
