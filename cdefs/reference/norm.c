#include "include/norm.h"
#include "reference.h"

static double element_or(const struct context *ctx, struct ref vector, int64_t i, double absent)
{
    return vector.slot ? ((const f32 *)at(ctx, vector))[i] : absent;
}

static void store_if_present(const struct context *ctx, struct ref vector, int64_t i, double x)
{
    if (vector.slot)
        ((f32 *)at(ctx, vector))[i] = (float)x;
}

static int64_t channel_of(const struct reference_norm_params *p, int64_t i)
{
    return i / p->channel_step % p->norm.channels;
}

KERNEL(reference_norm, reference_norm_params)
{
    const struct norm *n = &p->norm;
    int64_t first = item * n->length, end = first + n->length;
    double mean = 0, variance = 0;
    if (n->reads_statistics) {
        mean = element_or(ctx, n->mean, item, 0);
        variance = element_or(ctx, n->variance, item, 0);
    } else {
        for (int64_t i = first; i < end && !n->rms; i++)
            mean += tensor_element(ctx, &p->src, i);
        mean /= (double)n->length;
        for (int64_t i = first; i < end; i++)
            variance += pow(tensor_element(ctx, &p->src, i) - mean, 2) / (double)n->length;
        store_if_present(ctx, n->mean, item, mean);
        store_if_present(ctx, n->variance, item, variance);
    }
    for (int64_t i = first; i < end; i++) {
        double y = (tensor_element(ctx, &p->src, i) - mean) / sqrt(variance + n->epsilon);
        y = y * element_or(ctx, n->scale, channel_of(p, i), 1);
        reference_finish(&p->epilogue, ctx, i, y + element_or(ctx, n->shift, channel_of(p, i), 0));
    }
}

static double deviation(const struct norm *n, const struct context *ctx, int64_t statistic)
{
    return sqrt(element_or(ctx, n->variance, statistic, 0) + n->epsilon);
}

static double normalized(const struct reference_norm_params *p, const struct context *ctx,
                         int64_t i)
{
    int64_t statistic = i / p->norm.length;
    double mean = p->norm.rms ? 0 : element_or(ctx, p->norm.mean, statistic, 0);
    return (tensor_element(ctx, &p->src, i) - mean) / deviation(&p->norm, ctx, statistic);
}

static double scaled_diff(const struct reference_norm_params *p, const struct context *ctx,
                          int64_t i)
{
    return tensor_element(ctx, &p->diff_dst, i) *
           element_or(ctx, p->norm.scale, channel_of(p, i), 1);
}

KERNEL(reference_norm_backward, reference_norm_params)
{
    const struct norm *n = &p->norm;
    int64_t first = item * n->length, end = first + n->length;
    double through_mean = 0, through_variance = 0;
    for (int64_t i = first; i < end; i++) {
        through_mean += n->rms ? 0 : scaled_diff(p, ctx, i);
        through_variance += scaled_diff(p, ctx, i) * normalized(p, ctx, i);
    }
    for (int64_t i = first; i < end; i++) {
        double shared =
            (through_mean + normalized(p, ctx, i) * through_variance) / (double)n->length;
        reference_finish(&p->epilogue, ctx, i,
                         (scaled_diff(p, ctx, i) - shared) / deviation(n, ctx, item));
    }
}

/* An item is a channel. */
KERNEL(reference_norm_weights, reference_norm_params)
{
    const struct norm *n = &p->norm;
    double diff_scale = 0, diff_shift = 0;
    int64_t step = p->channel_step, count = n->statistics * n->length;
    for (int64_t run = item * step; run < count; run += n->channels * step)
        for (int64_t i = run; i < run + step; i++) {
            diff_scale += tensor_element(ctx, &p->diff_dst, i) * normalized(p, ctx, i);
            diff_shift += tensor_element(ctx, &p->diff_dst, i);
        }
    store_if_present(ctx, n->diff_scale, item, diff_scale);
    store_if_present(ctx, n->diff_shift, item, diff_shift);
}
