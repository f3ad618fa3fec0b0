#include "include/pooling.h"
#include "reference.h"

/* The first tap of an output that reads position `bound` or beyond; the kernel's size if none. */
static int64_t first_tap_from(const struct window *w, int64_t output, int64_t bound)
{
    int64_t distance = bound + w->before - output * w->stride;
    return distance <= 0 ? 0 : min64(ceil_div(distance, w->dilation), w->kernel);
}

/* One output's taps inside the input are `low` to `high` on each axis. */
struct clipped {
    int64_t low[3], high[3];
    double divisor;
};

static struct clipped clip(const struct pooling_params *p, const int64_t output[3])
{
    struct clipped c = {.divisor = 1};
    for (int a = 0; a < 3; a++) {
        const struct window *w = &p->windows[a];
        if (p->is_adaptive) {
            /* Tap k of output o reads input o + k, since the stride is 1. */
            c.low[a] = output[a] * w->input / w->output - output[a];
            c.high[a] = ceil_div((output[a] + 1) * w->input, w->output) - output[a];
            c.divisor *= (double)(c.high[a] - c.low[a]);
            continue;
        }
        c.low[a] = first_tap_from(w, output[a], 0);
        c.high[a] = max64(first_tap_from(w, output[a], w->input + min64(w->after, 0)), c.low[a]);
        c.divisor *= (double)(p->algorithm == POOLING_AVG_INCLUDE_PADDING
                                  ? first_tap_from(w, output[a], w->input + w->after)
                                  : c.high[a] - c.low[a]);
    }
    return c;
}

static int64_t tap_index(const struct window *w, const int64_t tap[3])
{
    return (tap[0] * w[1].kernel + tap[1]) * w[2].kernel + tap[2];
}

static int64_t offset_in(const struct tensor *t, int64_t plane, const int64_t place[3])
{
    return strided_offset(plane, 2, t->dims, t->strides) + place[0] * t->strides[2] +
           place[1] * t->strides[3] + place[2] * t->strides[4];
}

#define FOR_BOX(i, low, high)                                                                      \
    for (i[0] = low[0]; i[0] < high[0]; i[0]++)                                                    \
        for (i[1] = low[1]; i[1] < high[1]; i[1]++)                                                \
            for (i[2] = low[2]; i[2] < high[2]; i[2]++)

static const int64_t ORIGIN[3];

/* An item is one channel of one image. */
KERNEL(reference_pooling, pooling_params)
{
    const struct window *w = p->windows;
    const int64_t *outputs = p->dst.dims + 2;
    float scale = p->src_scale.slot ? *(const f32 *)at(ctx, p->src_scale) : 1;
    double zero_point = p->src_zero_point.slot ? *(const s32 *)at(ctx, p->src_zero_point) : 0;
    int64_t index = item * outputs[0] * outputs[1] * outputs[2], output[3], tap[3], input[3];
    FOR_BOX (output, ORIGIN, outputs) {
        struct clipped c = clip(p, output);
        double result = p->algorithm == POOLING_MAX ? -INFINITY : 0;
        int64_t best = -1;
        FOR_BOX (tap, c.low, c.high) {
            for (int a = 0; a < 3; a++)
                input[a] = output[a] * w[a].stride - w[a].before + tap[a] * w[a].dilation;
            double x = tensor_load(ctx, &p->src, offset_in(&p->src, item, input)) - zero_point;
            x = scale < 0 ? -x : x;
            if (p->algorithm != POOLING_MAX) {
                result += x;
            } else if (best < 0 || x > result || x != x) {
                result = x;
                best = p->workspace.at.slot ? tap_index(w, tap) : 0;
            }
        }
        if (p->algorithm != POOLING_MAX && c.divisor)
            result /= c.divisor;
        if (p->src_scale.slot)
            result = (float)result * fabsf(scale);
        reference_finish(&p->epilogue, ctx, index++, result);
        if (p->workspace.at.slot)
            tensor_store(ctx, &p->workspace, offset_in(&p->workspace, item, output),
                         (double)max64(best, 0));
    }
}

KERNEL(reference_pooling_backward, pooling_params)
{
    const struct window *w = p->windows;
    const int64_t *inputs = p->src.dims + 2;
    int64_t input[3], output[3], tap[3], low[3], high[3];
    FOR_BOX (input, ORIGIN, inputs) {
        for (int a = 0; a < 3; a++) {
            int64_t padded = input[a] + w[a].before;
            low[a] = max64(padded - (w[a].kernel - 1) * w[a].dilation, 0) / w[a].stride;
            high[a] = min64(padded / w[a].stride + 1, w[a].output);
            if (p->is_adaptive) {
                low[a] = input[a] * w[a].output / w[a].input;
                high[a] = ceil_div((input[a] + 1) * w[a].output, w[a].input);
            }
        }
        double sum = 0;
        FOR_BOX (output, low, high) {
            struct clipped c = clip(p, output);
            int reads_input = 1;
            for (int a = 0; a < 3; a++) {
                int64_t distance = input[a] + w[a].before - output[a] * w[a].stride;
                tap[a] = distance / w[a].dilation;
                reads_input &= distance % w[a].dilation == 0 && tap[a] < c.high[a];
            }
            if (!reads_input)
                continue;
            double gradient = tensor_load(ctx, &p->dst, offset_in(&p->dst, item, output));
            if (p->algorithm != POOLING_MAX)
                sum += gradient / c.divisor;
            else if (tensor_load(ctx, &p->workspace, offset_in(&p->workspace, item, output)) ==
                     (double)tap_index(w, tap))
                sum += gradient;
        }
        tensor_store(ctx, &p->src, offset_in(&p->src, item, input), sum);
    }
}
