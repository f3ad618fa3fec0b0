#include "include/resampling.h"
#include "reference.h"

static int is_unchanged(const struct sampling *s, int axis)
{
    return s->inputs[axis] == s->outputs[axis] && !s->scales[axis];
}

/* Where output `o` lies among the inputs. One division leaves halves and whole numbers exact. */
static double position(const struct sampling *s, int axis, double o)
{
    double inputs = (double)s->inputs[axis], outputs = (double)s->outputs[axis];
    double scale = s->scales[axis], half = s->coordinates == COORDINATES_ASYMMETRIC ? 0 : 0.5;
    if (s->coordinates == COORDINATES_ALIGN_CORNERS)
        return outputs == 1 ? 0 : o * (inputs - 1) / (outputs - 1);
    if (s->coordinates == COORDINATES_PYTORCH_HALF_PIXEL && outputs == 1)
        return 0;
    if (!scale)
        return ((o + half) * inputs - half * outputs) / outputs;
    if (s->coordinates == COORDINATES_HALF_PIXEL_SYMMETRIC)
        return (o + half) / scale - half + (inputs - outputs / scale) / 2;
    if (!half && s->algorithm == RESAMPLING_NEAREST &&
        fmax(inputs, outputs) <= RESAMPLING_F32_POSITIONS)
        return (float)(o * (float)(1 / scale));
    return (o + half) / scale - half;
}

static double rounded(enum rounding rounding, double x)
{
    switch (rounding) {
    case ROUNDING_FLOOR: return floor(x);
    case ROUNDING_CEIL: return ceil(x);
    case ROUNDING_ROUND_PREFER_FLOOR: return ceil(x - 0.5);
    default: return floor(x + 0.5);
    }
}

static double cubic(double a, double d)
{
    return d <= 1 ? (a + 2) * d * d * d - (a + 3) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

/* The inputs that an output reads. */
struct span {
    int64_t first, last;
    double weights[4];
};

static struct span span_of(const struct sampling *s, int axis, int64_t o)
{
    if (is_unchanged(s, axis))
        return (struct span){o, o, {1}};
    double x = position(s, axis, (double)o), low = floor(x), high = ceil(x);
    if (s->algorithm == RESAMPLING_NEAREST)
        low = high = x = rounded(s->rounding, x);
    else if (s->algorithm == RESAMPLING_CUBIC)
        high = low + 2, low -= 1;
    int64_t end = s->inputs[axis] - 1;
    struct span span = {
        min64(max64((int64_t)low, 0), end), min64(max64((int64_t)high, 0), end), {0}};
    for (int64_t i = (int64_t)low; i <= (int64_t)high; i++) {
        double distance = fabs(x - (double)i);
        span.weights[min64(max64(i, 0), end) - span.first] +=
            s->algorithm == RESAMPLING_CUBIC ? cubic(s->cubic_coefficient, distance) : 1 - distance;
    }
    return span;
}

/* The first output that reads input `i`, or a later one. */
static int64_t first_reader(const struct sampling *s, int axis, int64_t i)
{
    int64_t low = 0, high = s->outputs[axis];
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (span_of(s, axis, middle).last < i)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The weighted sum over this spatial axis and those after it. */
static double gather(const struct reference_resampling_params *p, const struct context *ctx,
                     int axis, const int64_t place[3], int64_t offset)
{
    if (axis == 3)
        return tensor_load(ctx, &p->from, offset);
    const struct sampling *s = &p->sampling;
    int64_t here = place[axis], stride = p->from.strides[2 + axis];
    double sum = -0.0;
    if (!p->is_backward) {
        struct span span = span_of(s, axis, here);
        for (int64_t i = span.first; i <= span.last; i++)
            sum +=
                span.weights[i - span.first] * gather(p, ctx, axis + 1, place, offset + i * stride);
        return sum;
    }
    for (int64_t o = first_reader(s, axis, here); o < s->outputs[axis]; o++) {
        struct span span = span_of(s, axis, o);
        if (span.first > here)
            break;
        sum +=
            span.weights[here - span.first] * gather(p, ctx, axis + 1, place, offset + o * stride);
    }
    return sum;
}

/* An item is one row of the result. */
KERNEL(reference_resampling, reference_resampling_params)
{
    int64_t place[5], index = item * p->to.dims[4];
    for (int axis = 3; axis >= 0; axis--)
        place[axis] = take_digit(&item, p->to.dims[axis]);
    int64_t plane = place[0] * p->from.strides[0] + place[1] * p->from.strides[1];
    for (place[4] = 0; place[4] < p->to.dims[4]; place[4]++)
        reference_finish(&p->epilogue, ctx, index++, gather(p, ctx, 0, place + 2, plane));
}

/* Nearest, for elements that a double may not hold. An item is one row of the result. */
KERNEL(reference_resampling_copy, reference_resampling_params)
{
    int64_t size = type_size(p->to.type);
    for (int64_t x = 0; x < p->to.dims[4]; x++) {
        int64_t index = item * p->to.dims[4] + x, to = tensor_offset(&p->to, index), from = 0;
        for (int axis = 4; axis >= 0; axis--) {
            int64_t o = take_digit(&index, p->to.dims[axis]);
            from +=
                (axis < 2 ? o : span_of(&p->sampling, axis - 2, o).first) * p->from.strides[axis];
        }
        memcpy((char *)at(ctx, p->to.at) + to * size, (char *)at(ctx, p->from.at) + from * size,
               (size_t)size);
    }
}
