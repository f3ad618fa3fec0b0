/* What the pooling kernels share: clipped windows, and the values that taps stand for. */
#pragma once
#include "include/pooling.h"
#include "kernels/epilogue/epilogue.h"

/* The taps of one output that fall inside the input: `count` of them from tap `first`, which reads
 * input `start`. An average divides by `divisor`. */
struct taps {
    int64_t first, count, start, divisor;
};

/* Negative padding crops the input. */
INLINE int64_t input_end(const struct window *w)
{
    return w->input + min64(w->after, 0);
}

/* How many taps lie less than `distance` beyond tap zero. */
INLINE int64_t taps_within(const struct window *w, int64_t distance)
{
    if (distance > (w->kernel - 1) * w->dilation)
        return w->kernel;
    return distance <= 0 ? 0 : w->dilation == 1 ? distance : ceil_div(distance, w->dilation);
}

INLINE struct taps taps_of(const struct pooling_params *p, int axis, int64_t output)
{
    const struct window *w = &p->windows[axis];
    if (p->is_adaptive) {
        int64_t start = output * w->input / w->output;
        int64_t count = ceil_div((output + 1) * w->input, w->output) - start;
        return (struct taps){0, count, start, count};
    }
    int64_t origin = output * w->stride - w->before, first = taps_within(w, -origin);
    int64_t count = max64(taps_within(w, input_end(w) - origin) - first, 0);
    int counts_padding = p->algorithm == POOLING_AVG_INCLUDE_PADDING;
    return (struct taps){first, count, count ? origin + first * w->dilation : 0,
                         counts_padding ? taps_within(w, w->input + w->after - origin) : count};
}

struct outputs {
    int64_t first, end;
};

/* The outputs whose windows span any input from `first` to `last`. */
INLINE struct outputs outputs_over(const struct pooling_params *p, int axis, int64_t first,
                                   int64_t last)
{
    const struct window *w = &p->windows[axis];
    if (p->is_adaptive)
        return (struct outputs){first * w->output / w->input,
                                ceil_div((last + 1) * w->output, w->input)};
    return (struct outputs){
        ceil_div(max64(first + w->before - (w->kernel - 1) * w->dilation, 0), w->stride),
        first < input_end(w) ? min64((last + w->before) / w->stride + 1, w->output) : 0};
}

/* The tap of such an output that reads the input, or -1 if the input lies between two. */
INLINE int64_t tap_onto(const struct pooling_params *p, int axis, int64_t output, int64_t input)
{
    const struct window *w = &p->windows[axis];
    if (p->is_adaptive)
        return input - taps_of(p, axis, output).start;
    int64_t distance = input + w->before - output * w->stride;
    return w->dilation == 1 ? distance : distance % w->dilation ? -1 : distance / w->dilation;
}

/* A code stands for `size * (code * sign + shift)`. The bracket is an integer, so sums of it are
 * exact, and it grows with the real value even under a negative scale. */
struct coding {
    vf32 sign, shift;
    float size;
};

INLINE struct coding coding_of(const struct pooling_params *p, const struct context *ctx)
{
    float scale = scale_at(ctx, p->src_scale), sign = scale < 0 ? -1 : 1;
    return (struct coding){vf32_splat(sign),
                           vf32_splat(-sign * zero_point_at(ctx, p->src_zero_point)), fabsf(scale)};
}

INLINE vf32 load_taps(enum data_type type, const char *from, int64_t n, const struct coding *coding)
{
    vf32 x = vf32_load_as_upto(type, from, n);
    return type_is_integer(type) ? vf32_fma(x, coding->sign, coding->shift) : x;
}

INLINE vf32 pool_start(int is_max)
{
    return vf32_splat(is_max ? -INFINITY : 0);
}

INLINE vf32 pool_step(int is_max, vf32 so_far, vf32 x)
{
    return is_max ? vf32_max_nan(x, so_far) : so_far + x;
}

/* Expands `call(T)` for each type that the fast kernels read. */
#define FOR_POOLED_TYPE(type, call) SWITCH_TYPE(type, FLOAT_CASES(call) BYTE_CASES(call))
