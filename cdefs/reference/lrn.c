#include "include/lrn.h"
#include "reference.h"

/* Moves `index` to its window's nth place, and returns 0 if that is outside the tensor. A
 * `direction` of -1 mirrors the window. */
static int move(const struct lrn *lrn, int64_t nth, int direction, int64_t *index)
{
    for (const struct lrn_axis *a = lrn->axes; a < lrn->axes + lrn->rank; a++) {
        int64_t shift = direction * (take_digit(&nth, a->before + a->after + 1) - a->before);
        int64_t place = *index / a->stride % a->length + shift;
        if (place < 0 || place >= a->length)
            return 0;
        *index += shift * a->stride;
    }
    return 1;
}

static int64_t window_size(const struct lrn *lrn)
{
    int64_t size = 1;
    for (int axis = 0; axis < lrn->rank; axis++)
        size *= lrn->axes[axis].before + lrn->axes[axis].after + 1;
    return size;
}

static double base(const struct reference_lrn_params *p, const struct context *ctx, int64_t index)
{
    double sum = 0;
    for (int64_t nth = 0, other = index; nth < window_size(&p->lrn); nth++, other = index)
        if (move(&p->lrn, nth, 1, &other))
            sum += tensor_element(ctx, &p->src, other) * tensor_element(ctx, &p->src, other);
    return p->lrn.k + p->lrn.factor * sum;
}

static double gradient(const struct reference_lrn_params *p, const struct context *ctx,
                       int64_t index)
{
    double beta = p->lrn.beta, sum = 0;
    for (int64_t nth = 0, other = index; nth < window_size(&p->lrn); nth++, other = index)
        if (move(&p->lrn, nth, -1, &other))
            sum += tensor_element(ctx, &p->diff_dst, other) * tensor_element(ctx, &p->src, other) *
                   pow(base(p, ctx, other), -beta - 1);
    return tensor_element(ctx, &p->diff_dst, index) * pow(base(p, ctx, index), -beta) -
           2 * p->lrn.factor * beta * tensor_element(ctx, &p->src, index) * sum;
}

KERNEL(reference_lrn, reference_lrn_params)
{
    for (int64_t i = item * LRN_BLOCK; i < min64((item + 1) * LRN_BLOCK, p->count); i++)
        tensor_store(ctx, &p->result, tensor_offset(&p->result, i),
                     p->diff_dst.at.slot
                         ? gradient(p, ctx, i)
                         : tensor_element(ctx, &p->src, i) * pow(base(p, ctx, i), -p->lrn.beta));
}
