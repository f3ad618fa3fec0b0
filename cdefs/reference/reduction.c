#include "include/reduction.h"
#include "reference.h"

static __int128 reduce_integers(const struct reference_reduction_params *p,
                                const struct context *ctx, int64_t first)
{
    static const int64_t starts[] = {0, 1, INT64_MIN, INT64_MAX};
    const __int128 limit = (__int128)1 << 63;
    __int128 result = starts[p->rule.op];
    for (int64_t i = first; i < first + p->length; i++) {
        int64_t x = load_integer(p->src.type, at(ctx, p->src.at), tensor_offset(&p->src, i));
        if (p->rule.op == REDUCE_SUM)
            result += x;
        else if (p->rule.op != REDUCE_MUL)
            result = (x > result) == (p->rule.op == REDUCE_MAX) ? x : result;
        else if ((result *= x) > limit || result < -limit)
            result = p->wraps ? (int64_t)result : result > 0 ? limit : -limit;
    }
    return result;
}

/* A product keeps its exponent apart, and a norm divides by its largest element. */
static double reduce_reals(const struct reference_reduction_params *p, const struct context *ctx,
                           int64_t first)
{
    static const enum binary_algorithm steps[] = {BINARY_ADD, BINARY_MUL, BINARY_MAX, BINARY_MIN};
    static const double starts[] = {0, 1, -INFINITY, INFINITY};
    const struct reduction_rule *rule = &p->rule;
    double result = starts[rule->op], scale = 0, exponent = 0;
    for (int64_t i = first; i < first + p->length; i++)
        scale = fmax(scale, fabs(tensor_element(ctx, &p->src, i)));
    scale = scale > 0 && scale < INFINITY ? scale : 1;
    for (int64_t i = first; i < first + p->length; i++) {
        double x = tensor_element(ctx, &p->src, i);
        result = reference_binary(steps[rule->op], result,
                                  rule->power ? pow(fabs(x) / scale, rule->power) : x);
        if (rule->op == REDUCE_MUL && isfinite(result)) {
            int shift;
            result = frexp(result, &shift);
            exponent += shift;
        }
    }
    if (!rule->power)
        return ldexp(result, (int)fmax(-9999, fmin(exponent, 9999))) / rule->divisor;
    double sum = result * pow(scale, rule->power);
    double whole = reference_binary(BINARY_MAX, sum + rule->added, rule->least);
    if (!rule->has_root)
        return whole;
    return whole == sum ? scale * pow(result, 1 / rule->power) : pow(whole, 1 / rule->power);
}

KERNEL(reference_reduction, reference_reduction_params)
{
    const struct epilogue *e = &p->epilogue;
    if (!p->is_exact) {
        reference_finish(e, ctx, item, reduce_reals(p, ctx, item * p->length));
        return;
    }
    __int128 x = reduce_integers(p, ctx, item * p->length);
    const struct operand *dst = e->operands;
    if (!type_is_integer(dst->type) || e->stage_count) {
        reference_finish(e, ctx, item, (double)x / p->rule.divisor);
        return;
    }
    x = reference_nearest_quotient(x, (int64_t)p->rule.divisor);
    if (!p->wraps && x != (int64_t)x)
        x = x < 0 ? INT64_MIN : INT64_MAX;
    store_integer(dst->type, at(ctx, dst->at),
                  strided_offset(item, e->row_rank, e->row_dims, dst->row_strides), (int64_t)x,
                  p->wraps);
}
