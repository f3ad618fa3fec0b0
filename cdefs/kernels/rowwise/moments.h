/* Sums about a centre, from which the norms get their statistics and gradients. */
#pragma once
#include "include/norm.h"
#include "kernels/rowwise/rows.h"

/* With d = x - centre and a weight w, these are the sums of w and of w * d. */
struct moments {
    float centre;
    double first, second;
};

/* The weight is d itself; or `diff`, times `scale` unless that is null. */
INLINE struct moments moments_about(float centre, const f32 *x, int has_diff, const f32 *diff,
                                    const f32 *scale, int64_t length)
{
    struct moments m = {centre, 0, 0};
    for (int64_t start = 0; start < length; start += SUM_BLOCK) {
        int64_t end = min64(start + SUM_BLOCK, length);
        vf32 first[CHAINS] = {0}, second[CHAINS] = {0};
        FOR_CHAINS(start, end, {
            vf32 d = vf32_load_padded(x + i, n, vf32_splat(centre)) - centre;
            vf32 w = has_diff ? vf32_load_upto(diff + i, n) : d;
            if (scale)
                w *= vf32_load_upto(scale + i, n);
            first[chain] += w;
            second[chain] = vf32_fma(w, d, second[chain]);
        });
        m.first += chain_sum(first);
        m.second += chain_sum(second);
    }
    return m;
}

/* Whether the centre is within two deviations of the mean, so that the variance does not cancel. */
INLINE int is_centred(struct moments m, int64_t length)
{
    return m.first * m.first * 1.25 <= m.second * (double)length && m.second < INFINITY;
}

/* For a row that is not centred about 0. */
NOINLINE struct moments recentred(const f32 *x, int64_t length)
{
    struct moments m = moments_about(x[0], x, 0, NULL, NULL, length);
    if (is_centred(m, length) || !isfinite(m.first))
        return m;
    return moments_about((float)(m.centre + m.first / (double)length), x, 0, NULL, NULL, length);
}

/* From the mean of d and of d^2. Keeps NaN. */
INLINE double variance_from(double offset, double mean_square)
{
    double variance = mean_square - offset * offset;
    return variance < 0 ? 0 : variance;
}

/* Below this, a variance plus epsilon is made of terms that may have underflowed. */
#define TINY_VARIANCE 0x1p-60

/* Whether sums in f32 may have left its range, and must be made again by precise_moments. */
INLINE int is_out_of_range(struct moments m, double variance_and_epsilon)
{
    return !(fabs(m.first) + fabs(m.second) < INFINITY) || variance_and_epsilon < TINY_VARIANCE;
}

/* moments_about in double precision, for elements that are `stride` apart. `diff` may be null. */
static inline struct moments precise_moments(float centre, const f32 *x, const f32 *diff,
                                             const f32 *scale, int64_t length, int64_t stride)
{
    struct moments m = {centre, 0, 0};
    for (int64_t i = 0; i < length; i++) {
        double d = (double)x[i * stride] - centre, w = diff ? diff[i * stride] : d;
        w *= scale ? scale[i] : 1;
        m.first += w, m.second += w * d;
    }
    return m;
}
