/* Which inputs each output of an axis reads, and with what weights. */
#include "kernels/spatial/resampling.h"

/* A place among the inputs. `rest` is from 0 to below 1. */
struct position {
    int64_t whole;
    double rest;
};

/* Steps through the positions of an axis's outputs. With no `scale` they are exact: `whole` and
 * `above` / `below`. With one, `offset` is added to (output + `half`) / scale. */
struct walker {
    int64_t output, whole, above, below, step_whole, step_above;
    double scale, half, offset;
    int rounds_to_f32;
};

INLINE struct walker walker_at(const struct sampling *s, int64_t axis, int64_t output)
{
    int64_t inputs = s->inputs[axis], outputs = s->outputs[axis];
    int64_t is_centred = s->coordinates != COORDINATES_ASYMMETRIC;
    struct walker w = {
        .output = output, .scale = s->scales[axis], .half = 0.5 * (double)is_centred};
    /* Output o lies at (start + o * step) / below, which is at least -1. */
    int64_t start = is_centred * (inputs - outputs), step = 2 * inputs;
    w.below = 2 * outputs;
    if (s->coordinates == COORDINATES_ALIGN_CORNERS ||
        (s->coordinates == COORDINATES_PYTORCH_HALF_PIXEL && outputs == 1))
        start = 0, step = inputs - 1, w.below = max64(outputs - 1, 1), w.scale = 0;
    int64_t shifted = start + output * step + w.below;
    w.whole = shifted / w.below - 1, w.above = shifted % w.below;
    w.step_whole = step / w.below, w.step_above = step % w.below;
    if (w.scale && s->coordinates == COORDINATES_HALF_PIXEL_SYMMETRIC)
        w.offset = ((double)inputs - (double)outputs / w.scale) / 2;
    w.rounds_to_f32 = !is_centred && s->algorithm == RESAMPLING_NEAREST &&
                      max64(inputs, outputs) <= RESAMPLING_F32_POSITIONS;
    return w;
}

INLINE struct position next_position(struct walker *w)
{
    if (w->scale) {
        double output = (double)w->output++;
        double x = w->rounds_to_f32 ? (float)output * (float)(1 / w->scale)
                                    : (output + w->half) / w->scale - w->half + w->offset;
        return (struct position){(int64_t)floor(x), x - floor(x)};
    }
    struct position x = {w->whole, (double)w->above / (double)w->below};
    int64_t carry = w->above + w->step_above >= w->below;
    w->whole += w->step_whole + carry, w->above += w->step_above - (-carry & w->below);
    return x;
}

INLINE int rounds_up(enum rounding rounding, double rest)
{
    switch (rounding) {
    case ROUNDING_FLOOR: return 0;
    case ROUNDING_CEIL: return rest > 0;
    case ROUNDING_ROUND_PREFER_FLOOR: return rest > 0.5;
    default: return rest >= 0.5;
    }
}

/* Neighbouring inputs, which may lie past either end. */
struct taps {
    int64_t first, count;
    double weights[4];
};

/* The cubic convolution kernel of Keys (1981), for the taps around `t`. */
INLINE struct taps cubic_taps(int64_t whole, double t, double a)
{
    double u = 1 - t;
    return (struct taps){whole - 1,
                         4,
                         {a * t * u * u, ((a + 2) * t - (a + 3)) * t * t + 1,
                          ((a + 2) * u - (a + 3)) * u * u + 1, a * u * t * t}};
}

INLINE struct taps taps_of(enum resampling_algorithm algorithm, const struct sampling *s,
                           struct position x)
{
    switch (algorithm) {
    case RESAMPLING_NEAREST: return (struct taps){x.whole + rounds_up(s->rounding, x.rest), 1, {1}};
    case RESAMPLING_LINEAR: return (struct taps){x.whole, x.rest ? 2 : 1, {1 - x.rest, x.rest}};
    default: return cubic_taps(x.whole, x.rest, s->cubic_coefficient);
    }
}

/* A tap past either end adds its weight to the input at that end. */
NOINLINE struct taps within_axis(struct taps taps, int64_t last)
{
    struct taps kept = {.first = min64(max64(taps.first, 0), last)};
    for (int64_t t = 0; t < taps.count; t++) {
        kept.count = min64(max64(taps.first + t, 0), last) - kept.first + 1;
        kept.weights[kept.count - 1] += taps.weights[t];
    }
    return kept;
}

/* In a backward pass, each input's outputs come in order, and with no gap. */
INLINE void add_outputs(enum resampling_algorithm algorithm, int is_backward, struct sampling s,
                        int64_t axis, struct matrix m, int64_t first, int64_t end)
{
    int64_t last = s.inputs[axis] - 1;
    struct walker w = walker_at(&s, axis, first);
    for (int64_t o = first; o < end; o++) {
        struct taps taps = taps_of(algorithm, &s, next_position(&w));
        if (taps.first < 0 || taps.first + taps.count - 1 > last)
            taps = within_axis(taps, last);
        if (!is_backward)
            m.first[o] = (int32_t)taps.first, m.count[o] = (int32_t)taps.count;
        UNROLLED_FOR (int t = 0; t < 4; t++) {
            int64_t i = taps.first + t;
            if (t < taps.count && !is_backward) {
                m.weights[t * m.pitch + o] = (float)taps.weights[t];
            } else if (t < taps.count) {
                m.first[i] = m.count[i] ? m.first[i] : (int32_t)o;
                m.weights[m.count[i]++ * m.pitch + i] = (float)taps.weights[t];
            }
        }
    }
}

/* An item is `block` positions of one axis. In a backward pass, that is all of them. */
KERNEL(resampling_matrices, resampling_matrices_params)
{
    int64_t axis = take_digit(&item, 3), outputs = p->sampling.outputs[axis];
    struct matrix m = matrix_of(ctx, &p->axes[axis]);
    int64_t first = item * p->block, end = min64(first + p->block, m.pitch);
    if (first >= end)
        return;
    memset(m.count + first, 0, (size_t)(end - first) * sizeof *m.count);
    for (int64_t t = 0; t < p->axes[axis].most; t++)
        memset(m.weights + t * m.pitch + first, 0, (size_t)(end - first) * sizeof *m.weights);
    /* An axis that does not change reads each input once, whatever the algorithm. */
    int is_unchanged = p->sampling.inputs[axis] == outputs && !p->sampling.scales[axis];
    enum resampling_algorithm algorithm = is_unchanged ? RESAMPLING_NEAREST : p->sampling.algorithm;
    if (p->is_backward)
        add_outputs(algorithm, 1, p->sampling, axis, m, 0, outputs);
    else if (algorithm == RESAMPLING_NEAREST)
        add_outputs(RESAMPLING_NEAREST, 0, p->sampling, axis, m, first, min64(end, outputs));
    else if (algorithm == RESAMPLING_LINEAR)
        add_outputs(RESAMPLING_LINEAR, 0, p->sampling, axis, m, first, min64(end, outputs));
    else
        add_outputs(RESAMPLING_CUBIC, 0, p->sampling, axis, m, first, min64(end, outputs));
    for (int64_t i = p->is_backward ? 0 : outputs; i < end; i++)
        if (!m.count[i])
            m.first[i] = i ? m.first[i - 1] : 0;
}
