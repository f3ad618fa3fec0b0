/* What attention's kernels share: one head's matrices, and which keys a query sees.
 *
 * The vector loops take only tame numbers, which are finite and too small for any sum to overflow.
 * A zero weight then cancels a masked value. A wild key or value is replaced by zeros, and a query
 * that sees one, or is wild itself, is worked out again in double precision. */
#pragma once
#include "elementary.h"
#include "include/attention.h"
#include "kernels/product/tile.h"
#include "kernels/rowwise/rows.h"
#include <float.h>

/* Marks the lanes that are NaN, or at least 2^32 in size. */
INLINE vs32 is_wild(vf32 x)
{
    return ((vs32)x & INT32_MAX) >= (int32_t)float_bits(0x1p32f);
}

/* A scale too small for a float makes every query wild. */
INLINE float float_scale(const struct attention *a)
{
    return a->scale && fabs(a->scale) < FLT_MIN ? NAN : (float)a->scale;
}

/* Expands `call(T)` with T the constant that equals a floating `type`. */
#define FOR_FLOAT_TYPE(type, call)                                                                 \
    switch (type) {                                                                                \
    case TYPE_F32: call(TYPE_F32); break;                                                          \
    case TYPE_BF16: call(TYPE_BF16); break;                                                        \
    default: call(TYPE_F16);                                                                       \
    }

/* One head of a tensor. `stride` and `step` count bytes, to the next row and the next column. */
struct matrix {
    char *data;
    int64_t stride, step;
    enum data_type type;
};

INLINE struct matrix matrix_of(const struct context *ctx, const struct tensor *t, int64_t batch,
                               int64_t head)
{
    if (!t->at.slot)
        return (struct matrix){0};
    int64_t size = type_size(t->type);
    return (struct matrix){(char *)at(ctx, t->at) +
                               (batch * t->strides[0] + head * t->strides[1]) * size,
                           t->strides[2] * size, t->strides[3] * size, t->type};
}

INLINE char *element_at(const struct matrix *m, int64_t row, int64_t col)
{
    return m->data + row * m->stride + col * m->step;
}

/* Query i sees the keys from i + `behind` to before i + `ahead`, among the first `keys`. */
struct head {
    struct matrix query, key, value, mask, dst;
    int64_t keys, behind, ahead;
};

INLINE int64_t valid_keys(const struct attention *a, const struct context *ctx, int64_t batch)
{
    return a->key_lengths.slot ? ((const int64_t *)at(ctx, a->key_lengths))[batch] : a->key.dims[2];
}

INLINE struct matrix cache_of(const struct attention *a, const struct context *ctx,
                              const struct tensor *t, int64_t batch, int64_t head)
{
    if (!a->rows.slot)
        return matrix_of(ctx, t, batch, head);
    struct matrix m = matrix_of(ctx, t, 0, 0);
    m.stride = t->dims[3] * type_size(t->type);
    m.data += (batch * t->dims[1] + head) * *(const s64 *)at(ctx, a->rows) * m.stride;
    return m;
}

INLINE struct head head_of(const struct attention *a, const struct context *ctx, int64_t batch,
                           int64_t head)
{
    int64_t shared = head / (a->query.dims[1] / a->key.dims[1]), queries = a->query.dims[2];
    int64_t keys = valid_keys(a, ctx, batch);
    int64_t ahead = a->causal == CAUSAL_NONE       ? keys
                    : a->causal == CAUSAL_TOP_LEFT ? 1
                                                   : keys - queries + 1;
    return (struct head){
        matrix_of(ctx, &a->query, batch, head),     cache_of(a, ctx, &a->key, batch, shared),
        cache_of(a, ctx, &a->value, batch, shared), matrix_of(ctx, &a->mask, batch, head),
        matrix_of(ctx, &a->dst, batch, head),       keys,
        a->window ? ahead - a->window : -queries,   ahead};
}

INLINE int64_t first_key(const struct head *h, int64_t query)
{
    return max64(query + h->behind, 0);
}

INLINE int64_t end_key(const struct head *h, int64_t query)
{
    return min64(query + h->ahead, h->keys);
}

INLINE int64_t whole_vectors(int64_t count)
{
    return ceil_div(count, VLEN) * VLEN;
}

/* Up to `n` neighbours in a mask, as what they add to the scores. */
INLINE vf32 load_mask(enum data_type type, const void *p, int64_t n)
{
    if (type_size(type) > 1)
        return vf32_load_as_upto(type, p, n);
    return (vf32)((vf32_load_as_upto(TYPE_U8, p, n) == 0) & (vs32)vf32_splat(-INFINITY));
}

INLINE float mask_element(const struct matrix *mask, int64_t query, int64_t key)
{
    const char *p = element_at(mask, query, key);
    return type_size(mask->type) > 1 ? (float)load_scalar(mask->type, p, 0) : *p ? 0 : -INFINITY;
}

INLINE vf32 mask_vector(const struct matrix *mask, int64_t query, int64_t key, int64_t n)
{
    return mask->step ? load_mask(mask->type, element_at(mask, query, key), n)
                      : vf32_splat(mask_element(mask, query, key));
}

/* Writes a row times `factor` as whole vectors of floats, and marks the lanes that were wild. */
INLINE vs32 widen_row(enum data_type type, const char *from, int64_t count, float factor, float *to)
{
    vs32 wild = {0};
    FOR_CHAINS(0, count, {
        vf32 x = vf32_load_as_upto(type, from + i * type_size(type), n) * factor;
        vf32_store(to + i, x);
        wild |= is_wild(x);
    });
    return wild;
}

INLINE void store_row(const struct matrix *m, int64_t row, const float *from, int64_t count,
                      float factor)
{
    FOR_VECTORS(
        0, count,
        vf32_store_as_upto(m->type, element_at(m, row, i), vf32_load(from + i) * factor, n));
}

/* Lane k is the sum of vector k. It uses up the VLEN vectors. */
INLINE vf32 sum_each(vf32 *vectors)
{
    vf32_transpose(vectors);
    UNROLLED_FOR (int k = 1; k < VLEN; k++)
        vectors[0] += vectors[k];
    return vectors[0];
}

/* The most rows that one call of the tile takes. */
enum { PRODUCT_ROWS = 192 };

/* Floats that a tile broadcasts. Element k of row r is at data + r * row_step + k * depth_step. */
struct factors {
    const float *data;
    int64_t rows, row_step, depth, depth_step;
};

/* Writes, or adds, the product with `right`, which is [depth][width], to rows of `out`. */
INLINE void multiply(struct factors left, const float *right, int64_t width, int add, float *out,
                     int64_t out_stride)
{
    uintptr_t starts[PRODUCT_ROWS];
    const int64_t no_offset = 0;
    struct tile t = {.rows = starts,
                     .offsets = &no_offset,
                     .taps = 1,
                     .depth = left.depth,
                     .step = left.depth_step * 4,
                     .weights = right,
                     .out_stride = out_stride};
    for (int64_t row = 0; row < left.rows; row += PRODUCT_ROWS) {
        int64_t count = min64(PRODUCT_ROWS, left.rows - row);
        for (int64_t r = 0; r < count; r++)
            starts[r] = (uintptr_t)(left.data + (row + r) * left.row_step);
        t.out = out + row * out_stride;
        t.adds[0] = (struct rows){add ? t.out : NULL, out_stride};
        multiply_f32(&t, count, width / VLEN);
    }
}

/* Writes one query's result, from double precision. */
#define attend_in_doubles BASE_NAME(attend_in_doubles)
void attend_in_doubles(const struct attention *a, const struct context *ctx, const struct head *h,
                       int64_t query);

/* Writes one query's weighted values over the sum of their weights, unless either is wild. */
INLINE void store_result(const struct attention *a, const struct context *ctx, const struct head *h,
                         int64_t query, const float *result, float sum)
{
    vs32 wild = {0};
    for (int64_t c = 0; c < a->value.dims[3]; c += VLEN)
        wild |= is_wild(vf32_load(result + c));
    if (isnan(sum) || vs32_any(wild))
        attend_in_doubles(a, ctx, h, query);
    else
        store_row(&h->dst, query, result, a->value.dims[3], sum == 0 ? 0 : 1 / sum);
}

/* Writes one query's gradient, and adds its share to those of the keys and values, whose rows are
 * whole vectors. */
#define differentiate_in_doubles BASE_NAME(differentiate_in_doubles)
void differentiate_in_doubles(const struct attention *a, const struct context *ctx,
                              const struct head *h, int64_t query, const struct matrix *diff_query,
                              float *key_sums, float *value_sums);
