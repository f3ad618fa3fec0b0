/* Which inputs each output of an axis reads, and with what weights. */
#include "kernels/spatial/resampling.h"

/* A place among the inputs. `rest` is from 0 to below 1. */
struct position {
    int64_t whole;
    double rest;
};

/* The fraction is at least -1. */
INLINE struct position fraction(int64_t above, int64_t below)
{
    return (struct position){(above + below) / below - 1,
                             (double)((above + below) % below) / (double)below};
}

INLINE struct position position_of(const struct sampling *s, int64_t axis, int64_t o)
{
    int64_t inputs = s->inputs[axis], outputs = s->outputs[axis];
    double scale = s->scales[axis], half = s->coordinates == COORDINATES_ASYMMETRIC ? 0 : 0.5;
    if (s->coordinates == COORDINATES_ALIGN_CORNERS)
        return fraction(o * (inputs - 1), max64(outputs - 1, 1));
    if (s->coordinates == COORDINATES_PYTORCH_HALF_PIXEL && outputs == 1)
        return (struct position){0};
    if (!scale)
        return half ? fraction((2 * o + 1) * inputs - outputs, 2 * outputs)
                    : fraction(o * inputs, outputs);
    double x = ((double)o + half) / scale - half;
    if (s->coordinates == COORDINATES_HALF_PIXEL_SYMMETRIC)
        x += ((double)inputs - (double)outputs / scale) / 2;
    else if (!half && s->algorithm == RESAMPLING_NEAREST &&
             max64(inputs, outputs) <= RESAMPLING_F32_POSITIONS)
        x = (float)o * (float)(1 / scale);
    return (struct position){(int64_t)floor(x), x - floor(x)};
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
                           int64_t axis, int64_t o)
{
    if (s->inputs[axis] == s->outputs[axis] && !s->scales[axis])
        return (struct taps){o, 1, {1}};
    struct position x = position_of(s, axis, o);
    switch (algorithm) {
    case RESAMPLING_NEAREST: return (struct taps){x.whole + rounds_up(s->rounding, x.rest), 1, {1}};
    case RESAMPLING_LINEAR: return (struct taps){x.whole, x.rest ? 2 : 1, {1 - x.rest, x.rest}};
    default: return cubic_taps(x.whole, x.rest, s->cubic_coefficient);
    }
}

/* Each position's neighbours are added in order, and with no gap. */
INLINE void add_entry(struct matrix m, int is_backward, int64_t input, int64_t output,
                      double weight)
{
    int64_t i = is_backward ? input : output;
    if (!m.count[i])
        m.first[i] = (int32_t)(is_backward ? output : input);
    m.weights[m.count[i]++ * m.pitch + i] = (float)weight;
}

/* A tap past either end adds its weight to the input at that end. */
INLINE void add_outputs(enum resampling_algorithm algorithm, int is_backward, struct sampling s,
                        int64_t axis, struct matrix m, int64_t first, int64_t end)
{
    const int width = algorithm == RESAMPLING_NEAREST ? 1 : algorithm == RESAMPLING_LINEAR ? 2 : 4;
    int64_t last = s.inputs[axis] - 1;
    for (int64_t o = first; o < end; o++) {
        struct taps taps = taps_of(algorithm, &s, axis, o);
        double weight = 0;
        UNROLLED_FOR (int t = 0; t < width; t++) {
            int64_t input = taps.first + t;
            weight += taps.weights[t];
            if (t + 1 == taps.count || (t < taps.count && input >= 0 && input < last)) {
                add_entry(m, is_backward, min64(max64(input, 0), last), o, weight);
                weight = 0;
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
    UNROLLED_FOR (int algorithm = RESAMPLING_NEAREST; algorithm <= RESAMPLING_CUBIC; algorithm++)
        if (algorithm == (int)p->sampling.algorithm && p->is_backward)
            add_outputs(algorithm, 1, p->sampling, axis, m, 0, outputs);
        else if (algorithm == (int)p->sampling.algorithm)
            add_outputs(algorithm, 0, p->sampling, axis, m, first, min64(end, outputs));
    for (int64_t i = p->is_backward ? 0 : outputs; i < end; i++)
        if (!m.count[i])
            m.first[i] = i ? m.first[i - 1] : 0;
}
