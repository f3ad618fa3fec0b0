/* Attention with an online softmax: each query keeps the largest score so far and the sum of its
 * weights, and rescales its result whenever a block of keys raises the largest. That is never
 * below -FLT_MAX, so a fully masked query has a sum of 0. */
#include "include/attention.h"
#include "elementary.h"
#include "kernels/product/tile.h"
#include "kernels/rowwise/rows.h"
#include <float.h>

/* One head of a tensor. */
struct matrix {
    f32 *data;
    int64_t stride;
};

struct head {
    struct matrix query, key, value, mask, dst;
};

INLINE struct matrix matrix_of(const struct context *ctx, const struct tensor *t, int64_t batch,
                               int64_t head)
{
    if (!t->at.slot)
        return (struct matrix){0};
    return (struct matrix){(f32 *)at(ctx, t->at) + batch * t->strides[0] + head * t->strides[1],
                           t->strides[2]};
}

INLINE struct head head_of(const struct attention_params *p, const struct context *ctx,
                           int64_t index)
{
    int64_t head = take_digit(&index, p->query.dims[1]);
    int64_t shared = head / (p->query.dims[1] / p->key.dims[1]);
    return (struct head){
        matrix_of(ctx, &p->query, index, head), matrix_of(ctx, &p->key, index, shared),
        matrix_of(ctx, &p->value, index, shared), matrix_of(ctx, &p->mask, index, head),
        matrix_of(ctx, &p->dst, index, head)};
}

INLINE f32 *row_of(struct matrix m, int64_t row)
{
    return m.data + row * m.stride;
}

/* The number of keys that the queries before `end` see between them. */
INLINE int64_t keys_seen(const struct attention_params *p, int64_t end)
{
    return p->causal ? min64(end, p->key.dims[2]) : p->key.dims[2];
}

/* Up to TILE_N queries. Its matrices are transposed, with rows of `width` floats, so that a lane is
 * a query: the softmax needs no horizontal step, and keys and values need no transposing. */
struct panel {
    int64_t first, count, width;
    float *queries, *results, *largest, *sums;
};

INLINE int64_t whole_vectors(int64_t count)
{
    return ceil_div(count, VLEN) * VLEN;
}

INLINE struct panel panel_at(const struct attention_params *p, const struct context *ctx,
                             int64_t start, int64_t first)
{
    int64_t count = min64(TILE_N, p->query.dims[2] - first), before = first - start;
    float *statistics = (float *)at(ctx, p->statistics) + 2 * before;
    return (struct panel){first,
                          count,
                          whole_vectors(count),
                          (float *)at(ctx, p->queries) + before * whole_vectors(p->query.dims[3]),
                          (float *)at(ctx, p->results) + before * whole_vectors(p->value.dims[3]),
                          statistics,
                          statistics + TILE_N};
}

/* Writes times `factor`, or adds, the transpose of a panel's rows of `from`. It goes on to a whole
 * number of vectors both ways, with zeros. */
INLINE void transpose_in(int add, const struct panel *q, struct matrix from, int64_t col,
                         int64_t cols, float factor, float *to)
{
    for (int64_t lane = 0; lane < q->count; lane += VLEN)
        for (int64_t c = 0; c < cols; c += VLEN) {
            vf32 block[VLEN];
            const f32 *corner = row_of(from, q->first + lane) + col + c;
            if (lane + VLEN <= q->count && c + VLEN <= cols) {
                UNROLLED_FOR (int i = 0; i < VLEN; i++)
                    block[i] = vf32_load(corner + i * from.stride);
            } else {
                for (int i = 0; i < VLEN; i++)
                    block[i] = lane + i < q->count
                                   ? vf32_load_upto(corner + i * from.stride, cols - c)
                                   : (vf32){0};
            }
            vf32_transpose(block);
            UNROLLED_FOR (int i = 0; i < VLEN; i++) {
                float *out = to + (c + i) * q->width + lane;
                vf32_store(out, add ? vf32_load(out) + block[i] : block[i] * factor);
            }
        }
}

NOINLINE void start_panel(const struct attention_params *p, const struct head *h,
                          const struct panel *q)
{
    transpose_in(0, q, h->query, 0, p->query.dims[3], p->scale, q->queries);
    memset(q->results, 0, (size_t)(whole_vectors(p->value.dims[3]) * q->width) * sizeof(float));
    for (int64_t lane = 0; lane < q->width; lane += VLEN) {
        vf32_store(q->largest + lane, vf32_splat(-FLT_MAX));
        vf32_store(q->sums + lane, (vf32){0});
    }
}

NOINLINE void finish_panel(const struct attention_params *p, const struct head *h,
                           const struct panel *q)
{
    int64_t size = p->value.dims[3];
    for (int64_t lane = 0; lane < q->count; lane += VLEN) {
        vf32 sum = vf32_load(q->sums + lane), factor = 1 / sum;
        for (int64_t c = 0; c < size; c += VLEN) {
            vf32 block[VLEN];
            UNROLLED_FOR (int i = 0; i < VLEN; i++)
                block[i] =
                    (vf32)((sum != 0) &
                           (vs32)(vf32_load(q->results + (c + i) * q->width + lane) * factor));
            vf32_transpose(block);
            for (int i = 0; i < min64(VLEN, q->count - lane); i++)
                vf32_store_upto(row_of(h->dst, q->first + lane + i) + c, block[i], size - c);
        }
    }
}

NOINLINE void mask_scores(const struct attention_params *p, const struct head *h,
                          const struct panel *q, int64_t key, int64_t keys, float *scores)
{
    int64_t key_step = p->mask.strides[3];
    if (h->mask.data && h->mask.stride == 0) {
        for (int64_t k = 0; k < keys; k++) {
            float *row = scores + k * q->width, mask = h->mask.data[(key + k) * key_step];
            for (int64_t lane = 0; lane < q->width; lane += VLEN)
                vf32_store(row + lane, vf32_load(row + lane) + mask);
        }
    } else if (h->mask.data && key_step == 0) {
        for (int64_t k = 0; k < keys; k++)
            for (int64_t lane = 0; lane < q->count; lane++)
                scores[k * q->width + lane] += *row_of(h->mask, q->first + lane);
    } else if (h->mask.data) {
        transpose_in(1, q, h->mask, key, keys, 1, scores);
    }
    for (int64_t k = max64(0, q->first + 1 - key); p->causal && k < keys; k++)
        for (int64_t lane = 0; lane < q->width; lane += VLEN) {
            float *row = scores + k * q->width + lane;
            vs32 is_future = vs32_iota() < (int32_t)(key + k - q->first - lane);
            vf32_store(row, vf32_select(is_future, vf32_splat(-INFINITY), vf32_load(row)));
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

INLINE void copy_row(float *to, const f32 *from, int64_t count)
{
    FOR_CHAINS(0, count, vf32_store_upto(to + i, vf32_load_upto(from + i, n), n));
}

/* out[r] (+)= the sum over k of the float at from + r * row_step + k * depth_step, times right[k].
 */
static void multiply(const float *from, int64_t rows, int64_t row_step, int64_t depth,
                     int64_t depth_step, const float *right, int64_t width, int add, float *out)
{
    uintptr_t starts[ATTENTION_KEYS];
    const int64_t no_offset = 0;
    struct tile t = {.rows = starts,
                     .offsets = &no_offset,
                     .taps = 1,
                     .depth = depth,
                     .step = depth_step * 4,
                     .weights = right,
                     .out_stride = width};
    for (int64_t row = 0; row < rows; row += ATTENTION_KEYS) {
        int64_t count = min64(ATTENTION_KEYS, rows - row);
        for (int64_t r = 0; r < count; r++)
            starts[r] = (uintptr_t)(from + (row + r) * row_step);
        t.out = out + row * width;
        t.adds[0] = (struct rows){add ? t.out : NULL, width};
        multiply_f32(&t, count, width / VLEN);
    }
}

KERNEL(attention_tiled, attention_params)
{
    int64_t queries = p->query.dims[2], size = p->query.dims[3], value_size = p->value.dims[3];
    int64_t start = take_digit(&item, ceil_div(queries, p->block)) * p->block;
    int64_t end = min64(start + p->block, queries), stride = p->pair_stride;
    struct head h = head_of(p, ctx, item);
    float *scores = at(ctx, p->scores), *pairs = at(ctx, p->pairs);
    for (int64_t first = start; first < end; first += TILE_N) {
        struct panel q = panel_at(p, ctx, start, first);
        start_panel(p, &h, &q);
    }
    for (int64_t key = 0; key < keys_seen(p, end); key += ATTENTION_KEYS) {
        for (int64_t k = 0; k < min64(ATTENTION_KEYS, keys_seen(p, end) - key); k++) {
            copy_row(pairs + k * stride, row_of(h.key, key + k), size);
            copy_row(pairs + k * stride + size, row_of(h.value, key + k), value_size);
        }
        for (int64_t first = start; first < end; first += TILE_N) {
            struct panel q = panel_at(p, ctx, start, first);
            int64_t keys = min64(ATTENTION_KEYS, keys_seen(p, first + q.count) - key);
            if (keys <= 0)
                continue;
            multiply(pairs, keys, stride, size, 1, q.queries, q.width, 0, scores);
            mask_scores(p, &h, &q, key, keys, scores);
            weigh_scores(&q, key == 0, keys, value_size, scores);
            multiply(pairs + size, value_size, 1, keys, stride, scores, q.width, key > 0,
                     q.results);
        }
    }
    for (int64_t first = start; first < end; first += TILE_N) {
        struct panel q = panel_at(p, ctx, start, first);
        finish_panel(p, &h, &q);
    }
}

/* The dot products of one query with `count` keys, one to a lane. */
INLINE vf32 dot_keys(const f32 *query, const f32 *key, int64_t stride, int64_t count, int64_t size)
{
    vf32 sums[VLEN] = {0};
    FOR_VECTORS(0, size, {
        vf32 q = vf32_load_upto(query + i, n);
        UNROLLED_FOR (int k = 0; k < VLEN; k++)
            if (k < count)
                sums[k] = vf32_fma(q, vf32_load_upto(key + k * stride + i, n), sums[k]);
    });
    vf32_transpose(sums);
    UNROLLED_FOR (int k = 1; k < VLEN; k++)
        sums[0] += sums[k];
    return sums[0];
}

/* result = result * shrink + the weighted sum of the values, over `vectors` of their columns. */
INLINE void add_values(int vectors, const float *weights, int64_t keys, const f32 *value,
                       int64_t stride, int64_t cols, float shrink, f32 *result)
{
    vf32 sums[CHAINS] = {0};
    for (int64_t k = 0; k < keys; k++, value += stride)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[v] = vf32_fma(vf32_splat(weights[k]),
                               vf32_load_upto(value + v * VLEN, cols - v * VLEN), sums[v]);
    UNROLLED_FOR (int v = 0; v < vectors; v++, result += VLEN, cols -= VLEN)
        vf32_store_upto(result, vf32_load_upto(result, cols) * shrink + sums[v], cols);
}

/* An item is one query, whose result grows in dst. */
KERNEL(attention_row, attention_params)
{
    int64_t q = take_digit(&item, p->query.dims[2]), value_size = p->value.dims[3];
    struct head h = head_of(p, ctx, item);
    const f32 *mask = h.mask.data ? row_of(h.mask, q) : NULL;
    f32 *result = memset(row_of(h.dst, q), 0, (size_t)value_size * sizeof(float));
    float largest = -FLT_MAX, sum = 0;
    for (int64_t key = 0; key < keys_seen(p, q + 1); key += ATTENTION_KEYS) {
        _Alignas(vf32) float scores[ATTENTION_KEYS];
        int64_t keys = min64(ATTENTION_KEYS, keys_seen(p, q + 1) - key);
        vf32 most = vf32_splat(largest), sums = {0};
        FOR_VECTORS(0, keys, {
            const f32 *first = row_of(h.key, key + i);
            vf32 s =
                dot_keys(row_of(h.query, q), first, h.key.stride, n, p->query.dims[3]) * p->scale;
            if (mask)
                s += p->mask.strides[3] ? vf32_load_upto(mask + key + i, n) : vf32_splat(*mask);
            s = vf32_select(vs32_iota() < (int)n, s, vf32_splat(-INFINITY));
            vf32_store(scores + i, s);
            most = vf32_max(most, s);
        });
        float raised = vf32_largest(most), shrink = vf32_exp_quick(vf32_splat(largest - raised))[0];
        for (int64_t k = 0; k < keys; k += VLEN) {
            vf32 weight = vf32_exp_quick(vf32_load(scores + k) - raised);
            vf32_store(scores + k, weight);
            sums += weight;
        }
        largest = raised, sum = sum * shrink + vf32_sum(sums);
        const f32 *value = row_of(h.value, key);
        int64_t c = 0;
        for (; c + CHAINS * VLEN <= value_size; c += CHAINS * VLEN)
            add_values(CHAINS, scores, keys, value + c, h.value.stride, CHAINS * VLEN, shrink,
                       result + c);
        for (; c < value_size; c += VLEN)
            add_values(1, scores, keys, value + c, h.value.stride, value_size - c, shrink,
                       result + c);
    }
    FOR_VECTORS(
        0, value_size,
        vf32_store_upto(result + i, sum == 0 ? (vf32){0} : vf32_load_upto(result + i, n) / sum, n));
}
