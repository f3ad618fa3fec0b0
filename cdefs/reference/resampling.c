#include "include/resampling.h"
#include "reference.h"

/* How much of input `i` goes into output `o`, on an axis that grows from `inputs` to `outputs`. */
static double share(int is_linear, int64_t i, int64_t o, int64_t inputs, int64_t outputs)
{
    if (!is_linear)
        return (2 * o + 1) * inputs / (2 * outputs) == i;
    double centre = (double)((2 * o + 1) * inputs - outputs) / (double)(2 * outputs);
    return fmax(1 - fabs(fmin(fmax(centre, 0), (double)(inputs - 1)) - (double)i), 0);
}

/* The weighted sum over this axis and those after it. */
static double gather(const struct resampling_params *p, const struct context *ctx, int axis,
                     const int64_t place[5], int64_t offset)
{
    if (axis == 5)
        return tensor_load(ctx, &p->from, offset);
    int64_t from = p->from.dims[axis], to = p->to.dims[axis], here = place[axis];
    int64_t first = max64((here - 1) * from / to - 1, 0);
    int64_t end = min64((here + 2) * from / to + 2, from);
    double sum = -0.0;
    for (int64_t k = first; k < end; k++) {
        double weight = p->is_backward ? share(p->is_linear, here, k, to, from)
                                       : share(p->is_linear, k, here, from, to);
        if (weight)
            sum += weight * gather(p, ctx, axis + 1, place, offset + k * p->from.strides[axis]);
    }
    return sum;
}

/* An item is one row of the result. */
KERNEL(reference_resampling, resampling_params)
{
    int64_t place[5], index = item * p->to.dims[4];
    for (int axis = 3; axis >= 0; axis--)
        place[axis] = take_digit(&item, p->to.dims[axis]);
    int64_t plane = place[0] * p->from.strides[0] + place[1] * p->from.strides[1];
    for (place[4] = 0; place[4] < p->to.dims[4]; place[4]++)
        reference_finish(&p->epilogue, ctx, index++, gather(p, ctx, 2, place, plane));
}
