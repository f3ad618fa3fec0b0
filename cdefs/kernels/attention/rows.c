/* Attention for a few queries, with vectors along each one's size. Keys and values are read in
 * place, and a masked value is never read. The softmax is online, as in tiled.c. */
#include "kernels/attention/head.h"

/* One query's progress. `query` and `result` are whole vectors. */
struct row {
    int64_t index;
    float *query, *result, *largest, *sum;
};

/* The dot products of one query with `count` keys, one to a lane. */
INLINE vf32 dot_keys(enum data_type type, const float *query, const char *key, int64_t stride,
                     int64_t count, int64_t size)
{
    vf32 sums[VLEN] = {0};
    FOR_VECTORS(0, size, {
        vf32 q = vf32_load(query + i);
        const char *column = key + i * type_size(type);
        UNROLLED_FOR (int k = 0; k < VLEN; k++)
            if (k < count)
                sums[k] = vf32_fma(q, vf32_load_as_upto(type, column + k * stride, n), sums[k]);
    });
    return sum_each(sums);
}

/* Fills whole vectors of scores, and returns the largest. A wild one that is seen becomes NaN. */
INLINE float find_scores(enum data_type type, const struct attention *a, const struct head *h,
                         const struct row *r, int64_t key, int64_t keys, float *scores)
{
    vf32 most = vf32_splat(*r->largest), hidden = vf32_splat(-INFINITY);
    FOR_VECTORS(0, keys, {
        vf32 s = dot_keys(type, r->query, element_at(&h->key, key + i, 0), h->key.stride, n,
                          a->key.dims[3]);
        s = (vf32)((vs32)s | is_wild(s));
        if (h->mask.data) {
            vf32 added = mask_vector(&h->mask, r->index, key + i, n);
            s = vf32_select(added == -INFINITY, hidden, s + added);
        }
        s = vf32_select(vs32_iota() < (int)n, s, hidden);
        vf32_store(scores + i, s);
        most = vf32_max(s, most);
    });
    return vf32_largest(most);
}

/* The values that a query sees in one block, and their weights. */
struct terms {
    int64_t count;
    const char *values[ATTENTION_KEYS];
    _Alignas(vf32) float weights[ATTENTION_KEYS];
};

/* result = result * shrink + the weighted sum of the values, over `vectors` of their columns. */
INLINE void add_columns(enum data_type type, int vectors, const struct terms *t, int64_t col,
                        int64_t cols, float shrink, float *result)
{
    vf32 sums[2 * CHAINS] = {0};
    for (int64_t k = 0; k < t->count; k++)
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            const char *value = t->values[k] + (col + v * VLEN) * type_size(type);
            sums[v] = vf32_fma(vf32_splat(t->weights[k]),
                               vf32_load_as_upto(type, value, cols - v * VLEN), sums[v]);
        }
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        vf32_store(result + col + v * VLEN, vf32_load(result + col + v * VLEN) * shrink + sums[v]);
}

INLINE void add_values(enum data_type type, const struct terms *t, int64_t size, float shrink,
                       float *result)
{
    int64_t c = 0;
    for (; c + 2 * CHAINS * VLEN <= size; c += 2 * CHAINS * VLEN)
        add_columns(type, 2 * CHAINS, t, c, 2 * CHAINS * VLEN, shrink, result);
    for (; c + CHAINS * VLEN <= size; c += CHAINS * VLEN)
        add_columns(type, CHAINS, t, c, CHAINS * VLEN, shrink, result);
    for (; c < size; c += VLEN)
        add_columns(type, 1, t, c, size - c, shrink, result);
}

NOINLINE void attend_to_block(const struct attention *a, const struct head *h, const struct row *r,
                              int64_t key, int64_t keys)
{
    _Alignas(vf32) float scores[ATTENTION_KEYS];
    struct terms t;
    float largest;
#define FIND_SCORES(type) largest = find_scores(type, a, h, r, key, keys, scores)
    FOR_FLOAT_TYPE(h->key.type, FIND_SCORES)
    vf32 sums = {0};
    for (int64_t k = 0; k < keys; k += VLEN) {
        vf32 weight = vf32_exp_quick(vf32_load(scores + k) - largest);
        vf32_store(t.weights + k, weight);
        sums += weight;
    }
    float shrink = vf32_exp_quick(vf32_splat(*r->largest - largest))[0];
    *r->largest = largest, *r->sum = *r->sum * shrink + vf32_sum(sums);

    const char *value = element_at(&h->value, key, 0);
    int64_t count = 0, stride = h->value.stride;
    if (h->mask.data) {
        for (int64_t k = 0; k < keys; k++) {
            t.values[count] = value + k * stride, t.weights[count] = t.weights[k];
            count += scores[k] != -INFINITY;
        }
    } else {
        for (; count < keys; count++)
            t.values[count] = value + count * stride;
    }
    t.count = count;
#define ADD_VALUES(type) add_values(type, &t, a->value.dims[3], shrink, r->result)
    FOR_FLOAT_TYPE(h->value.type, ADD_VALUES)
}

NOINLINE void start_row(const struct attention *a, const struct head *h, const struct row *r)
{
    vs32 wild = widen_row(h->query.type, element_at(&h->query, r->index, 0), a->query.dims[3],
                          float_scale(a), r->query);
    memset(r->result, 0, (size_t)whole_vectors(a->value.dims[3]) * sizeof(float));
    *r->largest = -FLT_MAX, *r->sum = vs32_any(wild) ? NAN : 0;
}

/* An item is some of the queries that read one key head. They take each block of keys in turn, so
 * it comes from memory once. */
KERNEL(attention_rows, attention_params)
{
    const struct attention *a = &p->attention;
    int64_t queries = a->query.dims[2], group = a->query.dims[1] / a->key.dims[1];
    int64_t start = take_digit(&item, ceil_div(group * queries, p->block)) * p->block;
    int64_t count = min64(p->block, group * queries - start), first = INT64_MAX, end = 0;
    int64_t first_head = take_digit(&item, a->key.dims[1]) * group;
    struct head heads[ATTENTION_ROWS];
    struct row rows[ATTENTION_ROWS];
    float statistics[ATTENTION_ROWS][2];
    for (int64_t i = 0; i < count; i++) {
        heads[i] = head_of(a, ctx, item, first_head + (start + i) / queries);
        rows[i] = (struct row){(start + i) % queries,
                               (float *)at(ctx, p->queries) + i * whole_vectors(a->query.dims[3]),
                               (float *)at(ctx, p->results) + i * whole_vectors(a->value.dims[3]),
                               &statistics[i][0], &statistics[i][1]};
        start_row(a, &heads[i], &rows[i]);
        first = min64(first, first_key(&heads[i], rows[i].index));
        end = max64(end, end_key(&heads[i], rows[i].index));
    }
    for (int64_t block = first - first % ATTENTION_KEYS; block < end; block += ATTENTION_KEYS)
        for (int64_t i = 0; i < count; i++) {
            int64_t key = max64(block, first_key(&heads[i], rows[i].index));
            int64_t keys = min64(block + ATTENTION_KEYS, end_key(&heads[i], rows[i].index)) - key;
            if (keys > 0)
                attend_to_block(a, &heads[i], &rows[i], key, keys);
        }
    for (int64_t i = 0; i < count; i++)
        store_result(a, ctx, &heads[i], rows[i].index, rows[i].result, *rows[i].sum);
}
