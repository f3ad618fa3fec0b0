/* Batch and group norm. */
#include "kernels/epilogue/eltwise.h"
#include "kernels/rowwise/moments.h"

INLINE int64_t statistic_of(const struct channel_norm_params *p, int64_t image, int64_t channel)
{
    return p->across_batch ? channel : image * p->groups + channel / (p->norm.channels / p->groups);
}

/* The centres of one chunk. Its two rows of sums follow. */
INLINE float *sums_at(const struct channel_norm_params *p, const struct context *ctx, int64_t image,
                      int64_t chunk)
{
    return (float *)at(ctx, p->sums) + (image * p->chunks + chunk) * 3 * p->lines;
}

INLINE float *coefficients_at(const struct channel_norm_params *p, const struct context *ctx,
                              int64_t image)
{
    return (float *)at(ctx, p->coefficients) +
           (p->across_batch ? 0 : image * NORM_COEFFICIENTS * p->norm.channels);
}

KERNEL(norm_sums_planar, channel_norm_params)
{
    struct patch b = take_patch(&p->grid, &item);
    const f32 *src = at(ctx, p->src), *diff = at(ctx, p->diff_dst), *mean = at(ctx, p->norm.mean);
    int64_t lines = p->lines, chunk = b.col / p->chunk, image = b.row / lines, c = b.row % lines;
    for (int64_t r = b.row; r < b.row + b.rows; r++, c++) {
        if (c == lines)
            image++, c = 0;
        int64_t first = r * p->line_length + b.col;
        struct moments m;
        if (diff) {
            float centre = mean[statistic_of(p, image, c)];
            m = moments_about(centre, src + first, 1, diff + first, NULL, b.cols);
        } else {
            m = moments_about(0, src + first, 0, NULL, NULL, b.cols);
            m = is_centred(m, b.cols) ? m : recentred(src + first, b.cols);
        }
        float *sums = sums_at(p, ctx, image, chunk) + c;
        sums[0] = m.centre, sums[lines] = (float)m.first, sums[2 * lines] = (float)m.second;
    }
}

/* Rows that are taken a few at a time are not a stream that the processor follows. This fetches the
 * same channels some rows on, once for each cache line. */
INLINE void fetch_later_row(const f32 *row, int64_t i, int64_t stride)
{
    if (i % 16 == 0)
        __builtin_prefetch(
            (const void *)((uintptr_t)(row + i) + (uintptr_t)max64(16 * stride, 3072)), 0, 2);
}

/* Adds `rows` rows to the sums. A constant count keeps them in registers meanwhile. */
INLINE void sum_rows(int rows, int has_diff, const f32 *x, const f32 *diff, int64_t stride,
                     int64_t cols, float sums[3][NORM_COLUMNS])
{
    FOR_VECTORS(0, cols, {
        vf32 first = {0}, second = {0};
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vf32 d = vf32_load_upto(x + r * stride + i, n) - vf32_load(sums[0] + i);
            vf32 w = has_diff ? vf32_load_upto(diff + r * stride + i, n) : d;
            first += w, second = vf32_fma(w, d, second);
            fetch_later_row(x + r * stride, i, stride);
            if (has_diff)
                fetch_later_row(diff + r * stride, i, stride);
        }
        vf32_store(sums[1] + i, first + vf32_load(sums[1] + i));
        vf32_store(sums[2] + i, second + vf32_load(sums[2] + i));
    });
}

KERNEL(norm_sums_interleaved, channel_norm_params)
{
    struct patch b = take_patch(&p->grid, &item);
    int64_t channels = p->norm.channels, first = (item * p->pixels + b.row) * channels + b.col;
    int has_diff = p->diff_dst.slot != 0;
    const f32 *x = (const f32 *)at(ctx, p->src) + first, *mean = at(ctx, p->norm.mean);
    const f32 *diff = has_diff ? (const f32 *)at(ctx, p->diff_dst) + first : x;
    _Alignas(vf32) float sums[3][NORM_COLUMNS];
    /* The centre is the mean of a few rows. It is summed relative to the first row, so that it is
     * exact for constant data. */
    int64_t sampled = has_diff ? 1 : min64(b.rows, 8);
    FOR_VECTORS(0, b.cols, {
        vf32 top = vf32_load_upto(x + i, n), offset = {0};
        for (int64_t r = 1; r < sampled; r++)
            offset += vf32_load_upto(x + r * channels + i, n) - top;
        vf32_store(sums[0] + i, top + offset / (float)sampled);
        vf32_store(sums[1] + i, (vf32){0});
        vf32_store(sums[2] + i, (vf32){0});
    });
    if (has_diff && p->across_batch)
        memcpy(sums[0], mean + b.col, (size_t)b.cols * sizeof(float));
    for (int64_t c = 0; has_diff && !p->across_batch && c < b.cols; c++)
        sums[0][c] = mean[statistic_of(p, item, b.col + c)];
    for (int64_t r = 0; r < b.rows;) {
        const f32 *row = x + r * channels, *diff_row = diff + r * channels;
        if (r + 4 > b.rows)
            sum_rows(1, has_diff, row, diff_row, channels, b.cols, sums), r++;
        else if (has_diff)
            sum_rows(4, 1, row, diff_row, channels, b.cols, sums), r += 4;
        else
            sum_rows(4, 0, row, diff_row, channels, b.cols, sums), r += 4;
    }
    float *out = sums_at(p, ctx, item, b.row / p->chunk) + b.col;
    for (int k = 0; k < 3; k++)
        memcpy(out + k * channels, sums[k], (size_t)b.cols * sizeof(float));
}

/* The images and lines of one statistic. */
struct group {
    int64_t image, end_image, line, end_line;
};

/* Moves every chunk's sums to one centre and adds them; or backward, adds them times the scale. */
static struct moments group_moments(const struct channel_norm_params *p, const struct context *ctx,
                                    struct group g)
{
    const f32 *scale = at(ctx, p->norm.scale);
    int64_t lines = p->lines;
    struct moments m = {sums_at(p, ctx, g.image, 0)[g.line], 0, 0};
    for (int64_t image = g.image; image < g.end_image; image++)
        for (int64_t chunk = 0; chunk < p->chunks; chunk++) {
            const float *sums = sums_at(p, ctx, image, chunk);
            double count = (double)min64(p->chunk, p->line_length - chunk * p->chunk);
            for (int64_t c = g.line; c < g.end_line; c++) {
                double first = sums[lines + c], second = sums[2 * lines + c];
                if (p->diff_dst.slot) {
                    m.first += scale ? first * scale[c] : first;
                    m.second += scale ? second * scale[c] : second;
                } else {
                    double moved = (double)sums[c] - m.centre;
                    m.first += first + count * moved;
                    m.second += second + moved * (2 * first + count * moved);
                }
            }
        }
    return m;
}

/* The sums of one channel of one image, from the data, in double precision. */
static struct moments channel_moments(const struct channel_norm_params *p,
                                      const struct context *ctx, int64_t image, int64_t c,
                                      float centre)
{
    int64_t channels = p->norm.channels,
            first = image * channels * p->pixels + (p->is_planar ? c * p->pixels : c);
    const f32 *diff = p->diff_dst.slot ? (const f32 *)at(ctx, p->diff_dst) + first : NULL;
    return precise_moments(centre, (const f32 *)at(ctx, p->src) + first, diff, NULL, p->pixels,
                           p->is_planar ? 1 : channels);
}

/* group_moments in the same way. The group's lines are channels. */
NOINLINE struct moments precise_group_moments(const struct channel_norm_params *p,
                                              const struct context *ctx, struct group g,
                                              float centre)
{
    const f32 *scale = p->diff_dst.slot ? at(ctx, p->norm.scale) : NULL;
    struct moments m = {centre, 0, 0};
    for (int64_t image = g.image; image < g.end_image; image++)
        for (int64_t c = g.line; c < g.end_line; c++) {
            struct moments part = channel_moments(p, ctx, image, c, centre);
            m.first += scale ? part.first * scale[c] : part.first;
            m.second += scale ? part.second * scale[c] : part.second;
        }
    return m;
}

/* A power of two near an extreme `factor`, though not so large that the mean overflows. */
INLINE double unit_for(double factor, double mean)
{
    if (!(factor < 0x1p-20 || factor > 0x1p20))
        return 1;
    return ldexp(1, ilogb(fmax(0x1p-126, fmin(fmin(factor, 0x1p100), 0x1p60 / fabs(mean)))));
}

KERNEL(norm_coefficients, channel_norm_params)
{
    const struct norm *norm = &p->norm;
    const f32 *scale = at(ctx, norm->scale), *shift = at(ctx, norm->shift);
    f32 *means = at(ctx, norm->mean), *variances = at(ctx, norm->variance);
    int64_t channels = norm->channels, width = channels / p->groups, lines = p->lines / p->groups;
    double share = 1 / (double)norm->length;
    struct patch b = take_patch(&p->grid, &item);
    for (int64_t s = b.row; s < b.row + b.rows; s++) {
        int64_t image = s / p->groups, group = s % p->groups;
        struct group g = {image, p->across_batch ? p->images : image + 1, group * lines,
                          (group + 1) * lines};
        struct moments m = norm->reads_statistics ? (struct moments){0} : group_moments(p, ctx, g);
        double spread =
            p->diff_dst.slot ? variances[s] : variance_from(m.first * share, m.second * share);
        if (!norm->reads_statistics && is_out_of_range(m, spread + norm->epsilon)) {
            g.line = group * width, g.end_line = g.line + width;
            float centre = p->diff_dst.slot
                               ? means[s]
                               : (float)(precise_group_moments(p, ctx, g, 0).first * share);
            m = precise_group_moments(p, ctx, g, centre);
        }
        double mean, variance;
        if (norm->reads_statistics || p->diff_dst.slot) {
            mean = means[s], variance = variances[s];
        } else {
            mean = m.centre + m.first * share;
            variance = variance_from(m.first * share, m.second * share);
            if (means)
                means[s] = (float)mean, variances[s] = (float)variance;
        }
        double factor = 1 / sqrt(variance + norm->epsilon), unit = unit_for(factor, mean);
        double inverse = unit == 1 ? 1 : 1 / unit;
        float *out = coefficients_at(p, ctx, image);
        for (int64_t c = group * width; c < (group + 1) * width; c++) {
            double gain = scale ? factor * scale[c] : factor;
            out[c] = (float)(mean * unit), out[4 * channels + c] = (float)unit;
            if (p->diff_dst.slot) {
                out[channels + c] = (float)(-m.second * share * factor * factor * factor * inverse);
                out[2 * channels + c] = (float)(-m.first * share * factor);
                out[3 * channels + c] = (float)gain;
            } else {
                double lost = mean * unit == out[c] ? 0 : (mean - out[c] * inverse) * gain;
                out[channels + c] = (float)(gain * inverse);
                out[2 * channels + c] = (float)((shift ? shift[c] : 0) - lost);
            }
        }
    }
}

KERNEL(norm_weight_gradients, channel_norm_params)
{
    const f32 *variances = at(ctx, p->norm.variance);
    f32 *diff_scale = at(ctx, p->norm.diff_scale), *diff_shift = at(ctx, p->norm.diff_shift);
    int64_t channels = p->norm.channels;
    struct patch b = take_patch(&p->grid, &item);
    for (int64_t c = b.row; c < b.row + b.rows; c++) {
        double first = 0, second = 0;
        for (int64_t image = 0; image < p->images; image++) {
            int64_t s = statistic_of(p, image, c);
            struct moments m = {0};
            for (int64_t chunk = 0; chunk < p->chunks; chunk++) {
                m.first += sums_at(p, ctx, image, chunk)[channels + c];
                m.second += sums_at(p, ctx, image, chunk)[2 * channels + c];
            }
            if (is_out_of_range(m, variances[s] + p->norm.epsilon))
                m = channel_moments(p, ctx, image, c, ((const f32 *)at(ctx, p->norm.mean))[s]);
            first += m.first, second += m.second * (1 / sqrtf(variances[s] + p->norm.epsilon));
        }
        if (diff_scale)
            diff_scale[c] = (float)second;
        if (diff_shift)
            diff_shift[c] = (float)first;
    }
}

/* The result for one vector, from the coefficients in `k`. */
INLINE vf32 normalized(int has_diff, const vf32 k[NORM_COEFFICIENTS], const f32 *x, const f32 *diff,
                       int64_t n)
{
    vf32 affine = vf32_fma(vf32_fma(vf32_load_upto(x, n), k[4], -k[0]), k[1], k[2]);
    return has_diff ? vf32_fma(vf32_load_upto(diff, n), k[3], affine) : affine;
}

/* One run of one channel. */
INLINE void apply_run(int has_diff, const struct channel_norm_params *p, const struct context *ctx,
                      const float *coefficients, int64_t first, int64_t count)
{
    const f32 *x = (const f32 *)at(ctx, p->src) + first;
    const f32 *diff = has_diff ? (const f32 *)at(ctx, p->diff_dst) + first : x;
    f32 *y = (f32 *)at(ctx, p->dst) + first;
    vf32 k[NORM_COEFFICIENTS];
    UNROLLED_FOR (int j = 0; j < NORM_COEFFICIENTS; j++)
        k[j] = vf32_splat(coefficients[j * p->norm.channels]);
    FOR_VECTORS(0, count, vf32_store_upto(y + i, normalized(has_diff, k, x + i, diff + i, n), n));
}

/* A few pixels, which share each load of the coefficients. */
INLINE void apply_rows(int rows, int has_diff, const struct channel_norm_params *p,
                       const struct context *ctx, const float *coefficients, int64_t first,
                       int64_t count)
{
    const f32 *x = (const f32 *)at(ctx, p->src) + first;
    const f32 *diff = has_diff ? (const f32 *)at(ctx, p->diff_dst) + first : x;
    f32 *y = (f32 *)at(ctx, p->dst) + first;
    int64_t stride = p->norm.channels;
    FOR_VECTORS(0, count, {
        vf32 k[NORM_COEFFICIENTS], results[4];
        UNROLLED_FOR (int j = 0; j < NORM_COEFFICIENTS; j++)
            k[j] = vf32_load_upto(coefficients + j * stride + i, n);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            results[r] = normalized(has_diff, k, x + r * stride + i, diff + r * stride + i, n);
            fetch_later_row(x + r * stride, i, stride);
            fetch_later_row(y + r * stride, i, stride);
            if (has_diff)
                fetch_later_row(diff + r * stride, i, stride);
        }
        UNROLLED_FOR (int r = 0; r < rows; r++)
            vf32_store_upto(y + r * stride + i, results[r], n);
    });
}

/* A patch is one run of memory. */
INLINE void activate(const struct channel_norm_params *p, const struct context *ctx, int64_t first,
                     struct patch b)
{
    f32 *y = (f32 *)at(ctx, p->dst) + first;
    if (p->has_activation)
        eltwise_run(&p->activation, y, y, b.rows * b.cols);
}

KERNEL(norm_apply_planar, channel_norm_params)
{
    struct patch b = take_patch(&p->grid, &item);
    int64_t first = b.row * p->pixels + b.col, channels = p->norm.channels;
    for (int64_t r = 0, image = b.row / channels, c = b.row % channels; r < b.rows; r++, c++) {
        if (c == channels)
            image++, c = 0;
        const float *coefficients = coefficients_at(p, ctx, image) + c;
        if (p->diff_dst.slot)
            apply_run(1, p, ctx, coefficients, first + r * p->pixels, b.cols);
        else
            apply_run(0, p, ctx, coefficients, first + r * p->pixels, b.cols);
    }
    activate(p, ctx, first, b);
}

KERNEL(norm_apply_interleaved, channel_norm_params)
{
    struct patch b = take_patch(&p->grid, &item);
    int64_t channels = p->norm.channels, first = (item * p->pixels + b.row) * channels + b.col;
    const float *coefficients = coefficients_at(p, ctx, item) + b.col;
    int has_diff = p->diff_dst.slot != 0;
    for (int64_t r = 0; r < b.rows;)
        if (r + 4 > b.rows)
            apply_rows(1, has_diff, p, ctx, coefficients, first + r * channels, b.cols), r++;
        else if (has_diff)
            apply_rows(4, 1, p, ctx, coefficients, first + r * channels, b.cols), r += 4;
        else
            apply_rows(4, 0, p, ctx, coefficients, first + r * channels, b.cols), r += 4;
    activate(p, ctx, first, b);
}
