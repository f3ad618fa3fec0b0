/* A window's sum may overflow f32 although its average would not. Such an average is made again. */
#pragma once
#include "doubles.h"
#include "kernels/pooling/pooling.h"

/* Whether this is an average of floats, and one of these results is not finite. */
INLINE int may_have_overflowed(const struct pooling_params *p, const f32 *results, int64_t rows,
                               int64_t stride, int64_t cols)
{
    if (p->algorithm == POOLING_MAX || type_is_integer(p->src.type))
        return 0;
    if (stride == cols)
        cols *= rows, rows = 1;
    vs32 probe = {0};
    for (; rows > 0; rows--, results += stride)
        for (int64_t i = 0; i < cols; i += VLEN) {
            vf32 x = vf32_load_upto(results + i, cols - i);
            probe |= (vs32)(x - x);
        }
    return vf32_any_special((vf32)probe);
}

/* If the result for this (image, channel, depth, row, column) is not finite, sums it in doubles. */
static inline void mend_average(const struct pooling_params *p, const struct context *ctx,
                                const int64_t index[5], f32 *result)
{
    if (isfinite(*result))
        return;
    const int64_t *strides = p->src.strides;
    int64_t first = index[0] * strides[0] + index[1] * strides[1], counts[3], steps[3];
    double sum = 0, divisor = 1;
    for (int axis = 0; axis < 3; axis++) {
        struct taps t = taps_of(p, axis, index[2 + axis]);
        first += t.start * strides[2 + axis], divisor *= (double)t.divisor, counts[axis] = t.count;
        steps[axis] = t.count > 1 ? p->windows[axis].dilation * strides[2 + axis] : 0;
    }
    for (int64_t z = 0; z < counts[0]; z++)
        for (int64_t y = 0; y < counts[1]; y++)
            for (int64_t x = 0; x < counts[2]; x++)
                sum += load_scalar(p->src.type, at(ctx, p->src.at),
                                   first + z * steps[0] + y * steps[1] + x * steps[2]);
    *result = (float)(sum / divisor);
}
