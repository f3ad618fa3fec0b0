/* Attention for one query in each head. An item is a part of one key head's length, with all the
 * query heads that share it, so each key and value is loaded and widened once. A second job joins
 * the parts. They depend on the length alone, and so the bits do not depend on the threads. */
#include "kernels/attention/head.h"

/* A register tile is up to TILE_HEADS queries by CHAINS keys, or by CHAINS vectors of a value. */
enum { TILE_HEADS = 3, SHORTEST_PART = 64 };

/* A part's result is whole vectors, followed by these two. */
struct softmax_state {
    float largest, sum;
};

INLINE float *part_at(const struct attention_decoding_params *p, const struct context *ctx,
                      int64_t batch, int64_t head, int64_t part)
{
    int64_t index = (batch * p->attention.query.dims[1] + head) * ATTENTION_PARTS + part;
    return (float *)at(ctx, p->parts) + index * p->part_stride;
}

INLINE struct softmax_state *state_of(const struct attention *a, float *part)
{
    return (struct softmax_state *)(part + whole_vectors(a->value.dims[3]));
}

/* Few keys use only every second, fourth or eighth part, which keeps the busy items spread out. */
INLINE int64_t part_spacing(int64_t keys)
{
    int64_t spacing = ATTENTION_PARTS;
    while (spacing > 1 && keys * spacing > SHORTEST_PART * ATTENTION_PARTS)
        spacing /= 2;
    return spacing;
}

/* Two rounds of this leave each segment with its four lanes' sum for each of four vectors. */
INLINE vf32 add_zipped(vf32 a, vf32 b, int size)
{
    return (vf32)vu8_zip((vu8)a, (vu8)b, size, 0) + (vf32)vu8_zip((vu8)a, (vu8)b, size, 1);
}

_Static_assert(CHAINS == 4, "a segment holds the scores of one tile's keys");

/* Segment i is the sum of the segments of vector i. */
INLINE vf32 sum_segments(const vf32 vectors[SEGMENTS])
{
    vf32 total = {0};
    UNROLLED_FOR (int s = 0; s < SEGMENTS; s++) {
        const char *segments[SEGMENTS];
        UNROLLED_FOR (int i = 0; i < SEGMENTS; i++)
            segments[i] = (const char *)&vectors[i] + 16 * s;
        total += (vf32)vu8_load_segments(segments);
    }
    return total;
}

/* The scores of `heads` queries for up to VLEN keys. A wild one becomes NaN. */
INLINE void score_keys(enum data_type type, int heads, const float *queries, const char *key,
                       int64_t stride, int64_t count, int64_t size, float *scores)
{
    vf32 dots[TILE_HEADS][SEGMENTS];
    for (int first = 0; first < VLEN; first += CHAINS) {
        vf32 sums[TILE_HEADS][CHAINS] = {0};
        const char *rows[CHAINS];
        UNROLLED_FOR (int k = 0; k < CHAINS; k++)
            rows[k] = key + min64(first + k, count - 1) * stride;
        FOR_VECTORS(0, size, {
            UNROLLED_FOR (int k = 0; k < CHAINS; k++) {
                vf32 x = vf32_load_as_upto(type, rows[k] + i * type_size(type), n);
                UNROLLED_FOR (int h = 0; h < heads; h++)
                    ACCUMULATE(sums[h][k], x, vf32_load(queries + h * whole_vectors(size) + i));
            }
        });
        UNROLLED_FOR (int h = 0; h < heads; h++)
            dots[h][first / CHAINS] = add_zipped(add_zipped(sums[h][0], sums[h][1], 4),
                                                 add_zipped(sums[h][2], sums[h][3], 4), 8);
    }
    for (int h = 0; h < heads; h++) {
        vf32 s = sum_segments(dots[h]);
        s = (vf32)((vs32)s | is_wild(s));
        vf32_store(scores + h * ATTENTION_KEYS,
                   vf32_select(vs32_iota() < (int)count, s, vf32_splat(-INFINITY)));
    }
}

/* Turns scores into weights, and returns the factor by which the earlier ones shrink. */
INLINE float weigh(float *scores, int64_t keys, struct softmax_state *state)
{
    vf32 most = vf32_splat(state->largest), sums = {0};
    for (int64_t k = 0; k < keys; k += VLEN)
        most = vf32_max(vf32_load(scores + k), most);
    float largest = vf32_largest(most);
    for (int64_t k = 0; k < keys; k += VLEN) {
        vf32 weight = vf32_exp_quick(vf32_load(scores + k) - largest);
        vf32_store(scores + k, weight);
        sums += weight;
    }
    float shrink = vf32_exp_quick(vf32_splat(state->largest - largest))[0];
    *state = (struct softmax_state){largest, state->sum * shrink + vf32_sum(sums)};
    return shrink;
}

/* One block of keys, for a tile's queries. Their parts are `result_stride` floats apart. */
struct block {
    int64_t key, keys, result_stride;
    float *results, shrinks[TILE_HEADS];
    _Alignas(vf32) float weights[TILE_HEADS * ATTENTION_KEYS];
};

INLINE void add_columns(enum data_type type, int heads, int vectors, const struct matrix *value,
                        const struct block *b, int64_t col, int64_t cols)
{
    vf32 sums[TILE_HEADS][CHAINS] = {0};
    const char *row = element_at(value, b->key, col);
    for (int64_t k = 0; k < b->keys; k++, row += value->stride)
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            vf32 x = vf32_load_as_upto(type, row + v * VLEN * type_size(type), cols - v * VLEN);
            UNROLLED_FOR (int h = 0; h < heads; h++)
                ACCUMULATE(sums[h][v], x, vf32_splat(b->weights[h * ATTENTION_KEYS + k]));
        }
    UNROLLED_FOR (int h = 0; h < heads; h++)
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            float *result = b->results + h * b->result_stride + col + v * VLEN;
            vf32_store(result, vf32_load(result) * b->shrinks[h] + sums[h][v]);
        }
}

INLINE void add_values(enum data_type type, int heads, const struct matrix *value,
                       const struct block *b, int64_t size)
{
    int64_t c = 0;
    for (; c + CHAINS * VLEN <= size; c += CHAINS * VLEN)
        add_columns(type, heads, CHAINS, value, b, c, CHAINS * VLEN);
    for (; c < size; c += VLEN)
        add_columns(type, heads, 1, value, b, c, size - c);
}

/* Asks for rows that were last read a token ago, and so have left the caches. */
INLINE void prefetch_rows(const struct matrix *m, int64_t first, int64_t end, int64_t size)
{
    for (int64_t row = first; row < end; row++)
        for (int64_t byte = 0; byte < size * m->step; byte += 64)
            __builtin_prefetch(element_at(m, row, 0) + byte, 0, 2);
}

INLINE void attend_to_block(int heads, const struct attention *a, const struct head *h,
                            const float *queries, struct block *b)
{
    for (int64_t k = 0; k < b->keys; k += VLEN) {
        int64_t key = b->key + k, count = min64(VLEN, b->keys - k), next = key + ATTENTION_KEYS;
        prefetch_rows(&h->value, key, key + count, a->value.dims[3]);
        prefetch_rows(&h->key, next, min64(next + count, h->keys), a->key.dims[3]);
#define SCORE_KEYS(type)                                                                           \
    score_keys(type, heads, queries, element_at(&h->key, key, 0), h->key.stride, count,            \
               a->key.dims[3], b->weights + k)
        FOR_FLOAT_TYPE(h->key.type, SCORE_KEYS)
    }
    for (int i = 0; i < heads; i++)
        b->shrinks[i] = weigh(b->weights + i * ATTENTION_KEYS, b->keys,
                              state_of(a, b->results + i * b->result_stride));
#define ADD_VALUES(type) add_values(type, heads, &h->value, b, a->value.dims[3])
    FOR_FLOAT_TYPE(h->value.type, ADD_VALUES)
}

KERNEL(attention_parts, attention_decoding_params)
{
    const struct attention *a = &p->attention;
    int64_t part = take_digit(&item, ATTENTION_PARTS), group = a->query.dims[1] / a->key.dims[1];
    int64_t first_head = take_digit(&item, a->key.dims[1]) * group;
    struct head h = head_of(a, ctx, item, first_head);
    int64_t start = first_key(&h, 0), keys = max64(end_key(&h, 0) - start, 0);
    int64_t spacing = part_spacing(keys), size = whole_vectors(a->query.dims[3]);
    if (part % spacing)
        return;
    int64_t length = whole_vectors(ceil_div(keys * spacing, ATTENTION_PARTS));
    int64_t first = start + part / spacing * length, end = min64(first + length, start + keys);

    prefetch_rows(&h.key, first, min64(first + ATTENTION_KEYS, end), a->key.dims[3]);
    float *queries = at(ctx, p->queries);
    for (int64_t i = 0; i < group; i++) {
        struct matrix query = matrix_of(ctx, &a->query, item, first_head + i);
        vs32 wild =
            widen_row(query.type, query.data, a->query.dims[3], float_scale(a), queries + i * size);
        float *result = part_at(p, ctx, item, first_head + i, part);
        memset(result, 0, (size_t)whole_vectors(a->value.dims[3]) * sizeof(float));
        *state_of(a, result) = (struct softmax_state){-FLT_MAX, vs32_any(wild) ? NAN : 0};
    }
    struct block b;
    b.result_stride = ATTENTION_PARTS * p->part_stride;
    for (b.key = first; b.key < end; b.key += ATTENTION_KEYS)
        for (int64_t i = 0; i < group; i += TILE_HEADS) {
            b.keys = min64(ATTENTION_KEYS, end - b.key);
            b.results = part_at(p, ctx, item, first_head + i, part);
            switch (group - i) {
            case 1: attend_to_block(1, a, &h, queries + i * size, &b); break;
            case 2: attend_to_block(2, a, &h, queries + i * size, &b); break;
            default: attend_to_block(TILE_HEADS, a, &h, queries + i * size, &b);
            }
        }
}

/* An item is one query head. Its parts are added to the first, in order. */
KERNEL(attention_join_parts, attention_decoding_params)
{
    const struct attention *a = &p->attention;
    int64_t head = take_digit(&item, a->query.dims[1]);
    struct head h = head_of(a, ctx, item, head);
    int64_t spacing = part_spacing(end_key(&h, 0) - first_key(&h, 0));
    float *total = part_at(p, ctx, item, head, 0), largest = -FLT_MAX, sum = 0;
    for (int64_t part = 0; part < ATTENTION_PARTS; part += spacing)
        largest = fmaxf(largest, state_of(a, total + part * p->part_stride)->largest);
    for (int64_t part = 0; part < ATTENTION_PARTS; part += spacing) {
        float *result = total + part * p->part_stride;
        vf32 factor = vf32_exp_quick(vf32_splat(state_of(a, result)->largest - largest));
        sum += state_of(a, result)->sum * factor[0];
        for (int64_t c = 0; c < a->value.dims[3]; c += VLEN) {
            vf32 share = vf32_load(result + c) * factor;
            vf32_store(total + c, part ? vf32_load(total + c) + share : share);
        }
    }
    store_result(a, ctx, &h, 0, total, sum);
}
