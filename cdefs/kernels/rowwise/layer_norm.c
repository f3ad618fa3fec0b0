#include "kernels/rowwise/moments.h"

/* A row normalizes to (x - centre - offset) * factor. The mean is in two parts to stay accurate.
 * A row that f32 cannot handle is written as it is measured, and has a factor of 0. */
struct row_scaling {
    float centre, offset, factor;
};

INLINE int64_t statistic_index(const struct layer_norm_params *p, int64_t row)
{
    return strided_offset(row, p->row_rank, p->row_dims, p->statistic_strides);
}

INLINE void store_statistics(const struct layer_norm_params *p, const struct context *ctx,
                             int64_t row, double mean, double variance)
{
    if (p->norm.mean.slot) {
        ((f32 *)at(ctx, p->norm.mean))[statistic_index(p, row)] = (float)mean;
        ((f32 *)at(ctx, p->norm.variance))[statistic_index(p, row)] = (float)variance;
    }
}

NOINLINE void normalize_precisely(const struct layer_norm_params *p, const struct context *ctx,
                                  int64_t row)
{
    const struct norm *norm = &p->norm;
    int64_t length = norm->length;
    const f32 *x = (const f32 *)at(ctx, p->src) + row * length;
    const f32 *scale = at(ctx, norm->scale), *shift = at(ctx, norm->shift);
    f32 *y = (f32 *)at(ctx, p->dst) + row * length;
    struct moments m = precise_moments(norm->rms ? 0 : x[0], x, NULL, NULL, length, 1);
    double offset = norm->rms ? 0 : m.first / (double)length, mean = m.centre + offset;
    double variance = variance_from(offset, m.second / (double)length),
           factor = 1 / sqrt(variance + norm->epsilon);
    store_statistics(p, ctx, row, mean, variance);
    for (int64_t i = 0; i < length; i++)
        y[i] = (float)((x[i] - mean) * factor * (scale ? scale[i] : 1) + (shift ? shift[i] : 0));
}

INLINE struct row_scaling measure(const struct layer_norm_params *p, const struct context *ctx,
                                  int64_t row, double share)
{
    const struct norm *norm = &p->norm;
    const f32 *x = (const f32 *)at(ctx, p->src) + row * norm->length;
    struct moments m = moments_about(0, x, 0, NULL, NULL, norm->length);
    if (norm->rms)
        m.first = 0;
    else if (!is_centred(m, norm->length))
        m = recentred(x, norm->length);
    double offset = m.first * share;
    float variance = (float)variance_from(offset, m.second * share);
    if (!(variance + norm->epsilon < INFINITY) || is_out_of_range(m, variance + norm->epsilon)) {
        normalize_precisely(p, ctx, row);
        return (struct row_scaling){0};
    }
    store_statistics(p, ctx, row, m.centre + offset, variance);
    return (struct row_scaling){m.centre, (float)offset, 1 / sqrtf(variance + norm->epsilon)};
}

INLINE void normalize(int has_scale, int has_shift, const f32 *x, const f32 *scale,
                      const f32 *shift, f32 *y, int64_t length, struct row_scaling s,
                      const f32 *ahead)
{
    FOR_CHAINS(0, length, {
        if (chain * VLEN % 16 == 0)
            __builtin_prefetch(ahead + i, 0, 2);
        vf32 v = (vf32_load_upto(x + i, n) - s.centre - s.offset) * s.factor;
        if (has_scale && has_shift)
            v = vf32_fma(v, vf32_load_upto(scale + i, n), vf32_load_upto(shift + i, n));
        else if (has_scale)
            v *= vf32_load_upto(scale + i, n);
        else if (has_shift)
            v += vf32_load_upto(shift + i, n);
        vf32_store_upto(y + i, v, n);
    });
}

/* A row's statistics are computed one iteration before it is written, so that nothing waits for the
 * square root. */
KERNEL(layer_norm, layer_norm_params)
{
    struct patch b = take_patch(&p->grid, &item);
    const f32 *scale = at(ctx, p->norm.scale), *shift = at(ctx, p->norm.shift);
    int64_t length = p->norm.length, end = b.row + b.rows;
    double share = 1 / (double)length;
    struct row_scaling now = {0}, next = {0};
    for (int64_t r = b.row - 1; r < end; r++, now = next) {
        if (r + 1 < end)
            next = measure(p, ctx, r + 1, share);
        if (r < b.row || now.factor == 0)
            continue;
        const f32 *x = (const f32 *)at(ctx, p->src) + r * length;
        const f32 *ahead = x + (r + 1 < end ? 2 : 1) * length;
        f32 *y = (f32 *)at(ctx, p->dst) + r * length;
        if (scale && shift)
            normalize(1, 1, x, scale, shift, y, length, now, ahead);
        else
            normalize(scale != NULL, shift != NULL, x, scale, shift, y, length, now, ahead);
    }
}

INLINE f32 *cleared_row(const struct context *ctx, struct ref rows, int64_t row, int64_t length)
{
    return rows.slot ? memset((f32 *)at(ctx, rows) + row * length, 0, (size_t)length * 4) : NULL;
}

KERNEL(layer_norm_backward, layer_norm_params)
{
    const struct norm *norm = &p->norm;
    const f32 *scale = at(ctx, norm->scale), *means = at(ctx, norm->mean);
    const f32 *variances = at(ctx, norm->variance);
    int64_t length = norm->length;
    f32 *diff_scale = cleared_row(ctx, norm->diff_scale, item, length);
    f32 *diff_shift = cleared_row(ctx, norm->diff_shift, item, length);
    struct patch b = take_patch(&p->grid, &item);
    for (int64_t r = b.row; r < b.row + b.rows; r++) {
        const f32 *x = (const f32 *)at(ctx, p->src) + r * length;
        const f32 *diff = (const f32 *)at(ctx, p->diff_dst) + r * length;
        f32 *out = (f32 *)at(ctx, p->dst) + r * length;
        int64_t statistic = statistic_index(p, r);
        float mean = norm->rms ? 0 : means[statistic];
        float factor = 1 / sqrtf(variances[statistic] + norm->epsilon);
        struct moments m = moments_about(mean, x, 1, diff, scale, length);
        if (is_out_of_range(m, variances[statistic] + norm->epsilon))
            m = precise_moments(mean, x, diff, scale, length, 1);
        float through_mean = norm->rms ? 0 : (float)(m.first / (double)length);
        float through_variance = (float)(m.second * factor / (double)length);
        FOR_VECTORS(0, length, {
            vf32 y = (vf32_load_upto(x + i, n) - mean) * factor, d = vf32_load_upto(diff + i, n);
            if (diff_scale)
                vf32_store_upto(diff_scale + i, vf32_fma(d, y, vf32_load_upto(diff_scale + i, n)),
                                n);
            if (diff_shift)
                vf32_store_upto(diff_shift + i, d + vf32_load_upto(diff_shift + i, n), n);
            if (scale)
                d *= vf32_load_upto(scale + i, n);
            vf32_store_upto(out + i, (d - through_mean - y * through_variance) * factor, n);
        });
    }
}
