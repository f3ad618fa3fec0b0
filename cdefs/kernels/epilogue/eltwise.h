#pragma once
#include "include/eltwise.h"
#include "simd.h"

/* Any number of floats. `dst` may be `src`. */
#define eltwise_run BASE_NAME(eltwise_run)
void eltwise_run(const struct eltwise *op, const f32 *src, f32 *dst, int64_t count);

/* `stride` counts floats. */
struct float_rows {
    f32 *data;
    int64_t rows, cols, stride;
};

/* In place, and then through `linear` unless that is null. The usual activations take one pass. */
#define eltwise_apply_rows BASE_NAME(eltwise_apply_rows)
void eltwise_apply_rows(const struct eltwise *op, const struct eltwise *linear,
                        struct float_rows r);

INLINE void eltwise_apply(const struct eltwise *op, float *data, int64_t count)
{
    eltwise_run(op, data, data, count);
}
