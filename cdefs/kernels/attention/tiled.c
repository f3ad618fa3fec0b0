/* Attention with an online softmax: each query keeps the largest score so far and the sum of its
 * weights, and rescales its result whenever a block of keys raises the largest. That is never
 * below -FLT_MAX, so a fully masked query has a sum of 0. A sum of NaN asks for double precision.
 */
#include "kernels/attention/head.h"

/* Up to TILE_N queries. Its matrices are transposed, with rows of `width` floats, so that a lane is
 * a query: the softmax needs no horizontal step, and keys and values need no transposing. */
struct panel {
    int64_t first, count, width;
    float *queries, *results, *largest, *sums;
};

INLINE struct panel panel_at(const struct attention_params *p, const struct context *ctx,
                             int64_t start, int64_t first)
{
    const struct attention *a = &p->attention;
    int64_t end = min64(start + p->block, a->query.dims[2]);
    int64_t count = min64(TILE_N, end - first), before = first - start;
    float *statistics = (float *)at(ctx, p->statistics) + 2 * before;
    return (struct panel){first,
                          count,
                          whole_vectors(count),
                          (float *)at(ctx, p->queries) + before * whole_vectors(a->query.dims[3]),
                          (float *)at(ctx, p->results) + before * whole_vectors(a->value.dims[3]),
                          statistics,
                          statistics + TILE_N};
}

enum { ROWS_AHEAD = 8 };

/* The rows of one head usually lie too far apart for the hardware's prefetcher. */
INLINE void prefetch_row(const struct matrix *m, int64_t row, int64_t size)
{
    uintptr_t start = (uintptr_t)m->data + (uintptr_t)row * (uintptr_t)m->stride;
    for (int64_t byte = 0; byte < size * m->step; byte += 64)
        __builtin_prefetch((const void *)(start + (uintptr_t)byte));
}

/* Writes times `factor`, or adds, the transpose of a panel's rows of `from`. It goes on to a whole
 * number of vectors both ways. */
INLINE void transpose_in(enum data_type type, int add, const struct panel *q,
                         const struct matrix *from, int64_t col, int64_t cols, float factor,
                         float *to)
{
    int64_t stride = from->stride;
    for (int64_t lane = 0; lane < q->count; lane += VLEN)
        for (int64_t c = 0; c < cols; c += VLEN) {
            vf32 block[VLEN];
            const char *corner = element_at(from, q->first + lane, col + c);
            if (lane + VLEN <= q->count && c + VLEN <= cols) {
                UNROLLED_FOR (int i = 0; i < VLEN; i++)
                    block[i] = load_mask(type, corner + i * stride, VLEN);
            } else {
                for (int i = 0; i < VLEN; i++)
                    block[i] = lane + i < q->count ? load_mask(type, corner + i * stride, cols - c)
                                                   : (vf32){0};
            }
            vf32_transpose(block);
            UNROLLED_FOR (int i = 0; i < VLEN; i++) {
                float *out = to + (c + i) * q->width + lane;
                vf32_store(out, add ? vf32_load(out) + block[i] : block[i] * factor);
            }
        }
}

NOINLINE void start_panel(const struct attention *a, const struct head *h, const struct panel *q)
{
    int64_t size = a->query.dims[3];
#define READ_QUERIES(type) transpose_in(type, 0, q, &h->query, 0, size, float_scale(a), q->queries)
    FOR_FLOAT_TYPE(h->query.type, READ_QUERIES)
    memset(q->results, 0, (size_t)(whole_vectors(a->value.dims[3]) * q->width) * sizeof(float));
    for (int64_t lane = 0; lane < q->width; lane += VLEN) {
        vs32 wild = {0};
        for (int64_t c = 0; c < size; c++)
            wild |= is_wild(vf32_load(q->queries + c * q->width + lane));
        vf32_store(q->largest + lane, vf32_splat(-FLT_MAX));
        vf32_store(q->sums + lane, (vf32)wild); /* a true lane's bits are a NaN */
    }
}

INLINE void store_panel(enum data_type type, const struct head *h, const struct panel *q,
                        int64_t size)
{
    for (int64_t lane = 0; lane < q->count; lane += VLEN) {
        vf32 sum = vf32_load(q->sums + lane), factor = (vf32)((sum != 0) & (vs32)(1 / sum));
        for (int64_t c = 0; c < size; c += VLEN) {
            vf32 block[VLEN];
            UNROLLED_FOR (int i = 0; i < VLEN; i++)
                block[i] = vf32_load(q->results + (c + i) * q->width + lane) * factor;
            vf32_transpose(block);
            char *corner = element_at(&h->dst, q->first + lane, c);
            for (int64_t i = 0, stride = h->dst.stride; i < min64(VLEN, q->count - lane); i++)
                vf32_store_as_upto(type, corner + i * stride, block[i], size - c);
        }
    }
}

NOINLINE void finish_panel(const struct attention *a, const struct context *ctx,
                           const struct head *h, const struct panel *q)
{
#define STORE_PANEL(type) store_panel(type, h, q, a->value.dims[3])
    FOR_FLOAT_TYPE(h->dst.type, STORE_PANEL)
    for (int64_t lane = 0; lane < q->count; lane++)
        if (isnan(q->sums[lane]))
            attend_in_doubles(a, ctx, h, q->first + lane);
}

NOINLINE void add_mask(const struct matrix *mask, const struct panel *q, int64_t key, int64_t keys,
                       float *scores)
{
    if (mask->stride == 0) {
        for (int64_t k = 0; k < keys; k++) {
            float *row = scores + k * q->width, added = mask_element(mask, 0, key + k);
            for (int64_t lane = 0; lane < q->width; lane += VLEN)
                vf32_store(row + lane, vf32_load(row + lane) + added);
        }
    } else if (mask->step == 0) {
        for (int64_t lane = 0; lane < q->count; lane++) {
            float added = mask_element(mask, q->first + lane, 0);
            for (int64_t k = 0; k < keys; k++)
                scores[k * q->width + lane] += added;
        }
    } else if (type_size(mask->type) == 1) {
        transpose_in(TYPE_U8, 1, q, mask, key, keys, 1, scores);
    } else {
#define ADD_MASK(type) transpose_in(type, 1, q, mask, key, keys, 1, scores)
        FOR_FLOAT_TYPE(mask->type, ADD_MASK)
    }
}

/* Hides key `from + i` from the panel's first `i + lanes` queries, or from all but those. */
INLINE void hide_triangle(int hides_first, const struct panel *q, int64_t from, int64_t end,
                          int64_t lanes, float *scores)
{
    for (int64_t k = from; k < end; k++, lanes++)
        for (int64_t lane = 0; lane < q->width; lane += VLEN) {
            float *row = scores + k * q->width + lane;
            vs32 is_first = vs32_iota() < (int32_t)(lanes - lane);
            vf32_store(row, vf32_select(hides_first ? is_first : ~is_first, vf32_splat(-INFINITY),
                                        vf32_load(row)));
        }
}

NOINLINE void hide_unseen(const struct head *h, const struct panel *q, int64_t key, int64_t keys,
                          float *scores)
{
    int64_t future = q->first + h->ahead - key, from = max64(future, 0);
    hide_triangle(1, q, from, keys, from - future + 1, scores);
    int64_t oldest = q->first + h->behind - key;
    hide_triangle(0, q, 0, min64(keys, oldest + q->count - 1), 1 - oldest, scores);
}

NOINLINE void mark_readers(const struct panel *q, const char *is_wild_pair, int64_t keys,
                           const float *scores)
{
    for (int64_t k = 0; k < keys; k++)
        for (int64_t lane = 0; is_wild_pair[k] && lane < q->width; lane += VLEN) {
            vs32 is_seen = vf32_load(scores + k * q->width + lane) != -INFINITY;
            vs32_store(q->sums + lane, vs32_load(q->sums + lane) | is_seen);
        }
}

/* Turns `count` vectors of scores into weights, and returns their sum. */
INLINE vf32 weigh(float *scores, int64_t stride, int count, vf32 largest)
{
    vf32 x[EXP_BATCH];
    FOR_BATCH x[v] = vf32_load(scores + v * stride) - largest;
    vf32_exp_quick_batch(x, count);
    FOR_BATCH vf32_store(scores + v * stride, x[v]);
    UNROLLED_FOR (int v = 1; v < count; v++)
        x[0] += x[v];
    return x[0];
}

/* The same for a block, with the panel's statistics and results brought up to date. */
NOINLINE void weigh_scores(const struct panel *q, int is_first, int64_t keys, int64_t value_size,
                           float *scores)
{
    int64_t width = q->width;
    for (int64_t lane = 0; lane < width; lane += VLEN) {
        float *column = scores + lane;
        vf32 before = vf32_load(q->largest + lane), largest = before, sum = {0};
        int64_t batched = keys / EXP_BATCH * EXP_BATCH;
        for (const float *s = column; s < column + batched * width; s += EXP_BATCH * width) {
            vf32 most = vf32_load(s);
            UNROLLED_FOR (int v = 1; v < EXP_BATCH; v++)
                most = vf32_max(most, vf32_load(s + v * width));
            largest = vf32_max(largest, most);
        }
        for (int64_t k = batched; k < keys; k++)
            largest = vf32_max(largest, vf32_load(column + k * width));
        for (int64_t k = 0; k < batched; k += EXP_BATCH)
            sum += weigh(column + k * width, width, EXP_BATCH, largest);
        for (int64_t k = batched; k < keys; k++)
            sum += weigh(column + k * width, width, 1, largest);
        vf32 shrink = vf32_exp_quick(before - largest);
        vf32_store(q->largest + lane, largest);
        vf32_store(q->sums + lane, vf32_fma(vf32_load(q->sums + lane), shrink, sum));
        if (!is_first && vs32_any(before != largest))
            for (float *r = q->results + lane, *last = r + value_size * width; r < last; r += width)
                vf32_store(r, vf32_load(r) * shrink);
    }
}

INLINE vs32 widen_rows(enum data_type type, const struct matrix *from, int64_t first, int64_t rows,
                       int64_t size, float *to, int64_t stride)
{
    vs32 wild = {0};
    for (int64_t k = 0; k < rows; k++) {
        prefetch_row(from, first + k + ROWS_AHEAD, size);
        wild |= widen_row(type, element_at(from, first + k, 0), size, 1, to + k * stride);
    }
    return wild;
}

/* Returns whether any pair was wild, and if so fills `is_wild_pair`. */
NOINLINE int read_pairs(const struct attention *a, const struct head *h, int64_t key, int64_t keys,
                        float *pairs, int64_t stride, char *is_wild_pair)
{
    int64_t size = a->key.dims[3], value_size = a->value.dims[3];
    float *values = pairs + whole_vectors(size);
    vs32 wild = {0};
#define READ_KEYS(type) wild |= widen_rows(type, &h->key, key, keys, size, pairs, stride)
#define READ_VALUES(type) wild |= widen_rows(type, &h->value, key, keys, value_size, values, stride)
    FOR_FLOAT_TYPE(h->key.type, READ_KEYS)
    FOR_FLOAT_TYPE(h->value.type, READ_VALUES)
    if (!vs32_any(wild))
        return 0;
    int64_t floats = whole_vectors(size) + whole_vectors(value_size);
    for (int64_t k = 0; k < keys; k++, pairs += stride) {
        wild = (vs32){0};
        for (int64_t c = 0; c < floats; c += VLEN)
            wild |= is_wild(vf32_load(pairs + c));
        is_wild_pair[k] = (char)vs32_any(wild);
        if (is_wild_pair[k])
            memset(pairs, 0, (size_t)floats * sizeof(float));
    }
    return 1;
}

/* Blocks of keys start at multiples of their size, so no sum depends on the item's size. */
KERNEL(attention_tiled, attention_params)
{
    const struct attention *a = &p->attention;
    int64_t queries = a->query.dims[2], size = a->query.dims[3], value_size = a->value.dims[3];
    int64_t start = take_digit(&item, ceil_div(queries, p->block)) * p->block;
    int64_t end = min64(start + p->block, queries), stride = p->pair_stride;
    int64_t head = take_digit(&item, a->query.dims[1]);
    struct head h = head_of(a, ctx, item, head);
    float *scores = at(ctx, p->scores), *pairs = at(ctx, p->pairs);
    char is_wild_pair[ATTENTION_KEYS];
    for (int64_t first = start; first < end; first += TILE_N) {
        struct panel q = panel_at(p, ctx, start, first);
        start_panel(a, &h, &q);
    }
    for (int64_t block = first_key(&h, start), block_end; block < end_key(&h, end - 1);
         block = block_end) {
        block_end = min64((block / ATTENTION_KEYS + 1) * ATTENTION_KEYS, end_key(&h, end - 1));
        int has_wild = read_pairs(a, &h, block, block_end - block, pairs, stride, is_wild_pair);
        for (int64_t first = start; first < end; first += TILE_N) {
            struct panel q = panel_at(p, ctx, start, first);
            int64_t key = max64(block, first_key(&h, first));
            int64_t keys = min64(block_end, end_key(&h, first + q.count - 1)) - key;
            if (keys <= 0)
                continue;
            int is_first = key == first_key(&h, first);
            const float *seen = pairs + (key - block) * stride;
            multiply((struct factors){seen, keys, stride, size, 1}, q.queries, q.width, 0, scores,
                     q.width);
            if (h.mask.data)
                add_mask(&h.mask, &q, key, keys, scores);
            if (a->causal)
                hide_unseen(&h, &q, key, keys, scores);
            if (has_wild)
                mark_readers(&q, is_wild_pair + (key - block), keys, scores);
            weigh_scores(&q, is_first, keys, value_size, scores);
            multiply((struct factors){seen + whole_vectors(size), value_size, 1, keys, stride},
                     scores, q.width, !is_first, q.results, q.width);
        }
    }
    for (int64_t first = start; first < end; first += TILE_N) {
        struct panel q = panel_at(p, ctx, start, first);
        finish_panel(a, ctx, &h, &q);
    }
}
