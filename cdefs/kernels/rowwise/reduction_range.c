/* Finishes a reduction in f32, and mends the results that left its range on the way. */
#include "doubles.h"
#include "in_doubles.h"
#include "kernels/rowwise/products.h"
#include "kernels/rowwise/reduction.h"
#include <float.h>

enum { PIECE = 256 };

/* The elements of one result. */
struct elements {
    const struct tensor *axes;
    const char *first;
    int64_t length;
};

/* Loads a piece from index `done` on, padded to whole vectors with `fill`. Returns its size. */
static int64_t load_piece(const struct elements *e, int64_t done, double fill, double *piece)
{
    const struct tensor *t = e->axes;
    int64_t run = t->dims[t->rank - 1], step = t->strides[t->rank - 1];
    int64_t count = min64(PIECE, run - done % run),
            offset = strided_offset(done, t->rank, t->dims, t->strides);
    int64_t i = 0;
    for (; t->type == TYPE_F32 && step == 1 && i + VLEN <= count; i += VLEN)
        *(wide_f64 *)(piece + i) = WIDEN(vf32_load((const f32 *)e->first + offset + i));
    for (; i < count; i++)
        piece[i] = load_scalar(t->type, e->first, offset + i * step);
    for (; i % VLEN; i++)
        piece[i] = fill;
    return count;
}

/* Runs the statement for each vector of doubles, x. */
#define FOR_ELEMENTS(e, fill, ...)                                                                 \
    for (int64_t done = 0, count; done < (e)->length; done += count) {                             \
        _Alignas(vf32) double piece[PIECE];                                                        \
        count = load_piece(e, done, fill, piece);                                                  \
        for (int64_t i = 0; i < count; i += VLEN / 2) {                                            \
            vf64 x = (vf64)vs32_load(piece + i);                                                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    }
#define FOR_HALF_LANES for (int k = 0; k < VLEN / 2; k++)

INLINE double sum_of_lanes(vf64 x)
{
    double sum = 0;
    FOR_HALF_LANES sum += x[k];
    return sum;
}

/* The sum of (|x| / scale)^power. */
static double scaled_powers(const struct elements *e, double power, double scale)
{
    vf64 sums = {0};
    FOR_ELEMENTS(e, 0, {
        vf64 size = (vf64)((vs64)x & INT64_MAX);
        if (power == 1 || power == 2) {
            sums += power == 1 ? size : size * size;
        } else if (type_is_integer(e->axes->type)) {
            FOR_HALF_LANES sums[k] += pow(size[k] / scale, power);
        } else {
            vf32 share = vf32_from_doubles((struct doubles){size / scale, {0}});
            sums += doubles_of(vf32_scaled_pow(share, vf32_splat((float)power), 1)).low;
        }
    })
    return sum_of_lanes(sums);
}

static double norm_of(const struct reduction_rule *rule, const struct elements *e)
{
    double power = rule->power, scale = 0;
    if (power != 1 && power != 2) /* even a double may overflow, so the largest element is made 1 */
        FOR_ELEMENTS(e, 0, FOR_HALF_LANES scale = fabs(x[k]) > scale ? fabs(x[k]) : scale)
    scale = scale > 0 && scale < INFINITY ? scale : 1;
    double scaled = scaled_powers(e, power, scale),
           sum = scale == 1 ? scaled : scaled * pow(scale, power);
    double whole = sum + rule->added < rule->least ? rule->least : sum + rule->added;
    if (!rule->has_root)
        return whole;
    if (power == 2)
        return sqrt(whole);
    return whole == sum ? scale * pow(scaled, 1 / power) : pow(whole, 1 / power);
}

static double product_of(const struct elements *e)
{
    struct products products = empty_products();
    FOR_ELEMENTS(e, 1, products = times(products, x))
    return product_of_lanes(products);
}

static double reduce_again(const struct finish_reduction_params *p, const struct context *ctx,
                           int64_t index)
{
    const struct tensor *kept = &p->kept;
    int64_t offset = strided_offset(index, kept->rank, kept->dims, kept->strides);
    struct elements e = {
        &p->reduced, (const char *)at(ctx, kept->at) + offset * type_size(kept->type), p->length};
    if (p->rule.op == REDUCE_MUL)
        return product_of(&e);
    if (p->rule.op != REDUCE_SUM) /* of no elements */
        return p->rule.op == REDUCE_MAX ? -INFINITY : INFINITY;
    if (p->rule.power)
        return norm_of(&p->rule, &e);
    vf64 sums = {0};
    FOR_ELEMENTS(&e, 0, sums += x)
    return sum_of_lanes(sums) / p->rule.divisor;
}

KERNEL(finish_reduction, finish_reduction_params)
{
    const struct reduction_rule *rule = &p->rule;
    f32 *results = at(ctx, p->results);
    if (p->exact_type) {
        for (int64_t i = item * p->block; i < min64((item + 1) * p->block, p->count); i++)
            store_scalar(p->exact_type, results, i, reduce_again(p, ctx, i));
        return;
    }
    /* Terms that underflowed add up to less than a rounding error of any larger sum of powers. */
    float smallest = rule->power > 1 ? 0x1p-102f * (float)p->length : 0;
    for (int64_t i = item * p->block, end = min64(i + p->block, p->count); i < end; i += VLEN) {
        vf32 x = vf32_load_padded(results + i, end - i, vf32_splat(1));
        vs32 is_spoilt = vf32_abs(x) < smallest;
        if (rule->power)
            x = vf32_max(vf32_splat((float)rule->least), x + (float)rule->added);
        is_spoilt |= ~(vf32_abs(x) <= FLT_MAX);
        if (!rule->power && !vs32_any(is_spoilt))
            continue;
        if (rule->has_root && rule->power != 1)
            x = rule->power == 2 ? vf32_sqrt(x)
                                 : vf32_scaled_pow(x, vf32_splat((float)(1 / rule->power)), 1);
        vf32_store_upto(results + i, x, end - i);
        if (vs32_any(is_spoilt))
            for (int64_t k = 0; k < min64(VLEN, end - i); k++)
                if (is_spoilt[k])
                    results[i + k] = (float)reduce_again(p, ctx, i + k);
    }
}
