/* Attention's backward pass. It needs nothing from the forward one: a block of queries works out
 * its scores against each block of keys and keeps them, and then goes over them again for the three
 * gradients. That is five products, in memory that is linear in the length.
 *
 * With P the weights and G the gradient of dst, the scores' gradient is P * (G V' - its mean under
 * P). A lane keeps its own largest score and sums, as in tiled.c, until a row is complete. */
#include "kernels/attention/head.h"

enum { KEYS = ATTENTION_BACKWARD_KEYS, PITCH = ATTENTION_BACKWARD_PITCH };
_Static_assert(KEYS % TILE_N == 0 && KEYS % (EXP_BATCH * VLEN) == 0, "a block is whole panels");

/* A matrix of `rows` by whole vectors, cut into panels of TILE_N columns for the tile. */
struct panels {
    float *data;
    int64_t rows, cols;
};

INLINE int64_t panel_width(struct panels m, int64_t col)
{
    return min64(TILE_N, m.cols - col);
}

INLINE float *panel_row(struct panels m, int64_t row, int64_t col)
{
    return m.data + col * m.rows + row * panel_width(m, col);
}

INLINE void set_panel_row(struct panels m, int64_t row, const float *from)
{
    for (int64_t col = 0; col < m.cols; col += VLEN)
        vf32_store(panel_row(m, row, col - col % TILE_N) + col % TILE_N, vf32_load(from + col));
}

/* Multiplies by columns `col` to `end` of the panels, from row `row` on. */
NOINLINE void multiply_panels(struct factors left, struct panels right, int64_t row, int64_t col,
                              int64_t end, int add, float *out, int64_t out_stride)
{
    for (; col < end; col += TILE_N, out += TILE_N)
        multiply(left, panel_row(right, row, col), panel_width(right, col), add, out, out_stride);
}

/* One key head. `poison` is NaN for a wild key or value, and 0 for any other. */
struct keys {
    struct panels key_columns, value_columns, key_panels;
    float *poison, *key_sums, *value_sums;
    int has_wild;
};

/* Transposes VLEN rows of `size` floats, in whole vectors, into the columns from `col` on. */
INLINE void set_columns(struct panels m, int64_t col, const float *from)
{
    int64_t stride = whole_vectors(m.rows), panel = col - col % TILE_N;
    for (int64_t row = 0; row < m.rows; row += VLEN) {
        vf32 block[VLEN];
        UNROLLED_FOR (int i = 0; i < VLEN; i++)
            block[i] = vf32_load(from + i * stride + row);
        vf32_transpose(block);
        for (int i = 0; i < min64(VLEN, m.rows - row); i++)
            vf32_store(panel_row(m, row + i, panel) + col - panel, block[i]);
    }
}

NOINLINE vs32 read_row(const struct matrix *from, int64_t row, int64_t count, float factor,
                       float *to){
#define READ_ROW(type) return widen_row(type, element_at(from, row, 0), count, factor, to)
    FOR_FLOAT_TYPE(from -> type, READ_ROW)}

INLINE void clear(float *floats, int64_t count)
{
    memset(floats, 0, (size_t)count * sizeof(float));
}

/* The rows pass through the sums' first VLEN rows, which are cleared afterwards. */
NOINLINE void read_keys(const struct matrix *key, const struct matrix *value, struct keys *k)
{
    int64_t count = k->key_panels.rows, size = k->key_columns.rows;
    int64_t stride = whole_vectors(size), value_stride = whole_vectors(k->value_columns.rows);
    for (int64_t first = 0; first < count; first += VLEN) {
        for (int64_t i = 0, row = first; i < VLEN; i++, row++) {
            float *key_row = k->key_sums + i * stride,
                  *value_row = k->value_sums + i * value_stride;
            int is_wild_pair =
                row < count && vs32_any(read_row(key, row, size, 1, key_row) |
                                        read_row(value, row, k->value_columns.rows, 1, value_row));
            if (is_wild_pair || row >= count)
                clear(key_row, stride), clear(value_row, value_stride);
            if (row < count)
                set_panel_row(k->key_panels, row, key_row);
            k->poison[row] = is_wild_pair ? NAN : 0;
            k->has_wild |= is_wild_pair;
        }
        set_columns(k->key_columns, first, k->key_sums);
        set_columns(k->value_columns, first, k->value_sums);
    }
}

/* One query's lanes. When its row is complete, each holds the whole row's largest score, the
 * reciprocal of its sum, and its mean slope. A sum of NaN asks for double precision. */
struct statistics {
    vf32 largest, sum, weighted;
};

/* A block of queries. `weights` and `slopes`, which is G V', are [block of keys][count][PITCH].
 * `largest` is [block of keys][count], and holds what each lane's weights are relative to. */
struct queries {
    int64_t first, count, first_key, end_key;
    float *queries, *gradients, *sums, *weights, *slopes;
    struct panels query_panels, gradient_panels;
    vf32 *largest;
    struct statistics *statistics;
};

INLINE void mask_row(const struct head *h, const struct keys *k, int64_t query, int64_t key,
                     int64_t keys, float *scores)
{
    if (h->mask.data)
        FOR_VECTORS(0, keys,
                    vf32_store(scores + i,
                               vf32_load(scores + i) + mask_vector(&h->mask, query, key + i, n)));
    int64_t first = min64(first_key(h, query) - key, KEYS), end = end_key(h, query) - key;
    for (int64_t i = 0; (first > 0 || end < KEYS) && i < keys; i += VLEN) {
        vs32 lane = vs32_iota() + (int32_t)i;
        vs32 is_seen =
            (lane >= (int32_t)max64(first, 0)) & (lane < (int32_t)max64(min64(end, KEYS), 0));
        vf32_store(scores + i, vf32_select(is_seen, vf32_load(scores + i), vf32_splat(-INFINITY)));
    }
    for (int64_t i = 0; k->has_wild && i < keys; i += VLEN) {
        vf32 x = vf32_load(scores + i);
        vf32_store(scores + i, vf32_select(x == -INFINITY, x, x + vf32_load(k->poison + key + i)));
    }
}

INLINE void weigh(int count, float *scores, const float *slopes, struct statistics *s)
{
    vf32 x[EXP_BATCH], sum = {0}, weighted = {0};
    FOR_BATCH x[v] = vf32_load(scores + v * VLEN) - s->largest;
    vf32_exp_quick_batch(x, count);
    FOR_BATCH
    {
        vf32_store(scores + v * VLEN, x[v]);
        sum += x[v], weighted = vf32_fma(x[v], vf32_load(slopes + v * VLEN), weighted);
    }
    s->sum += sum, s->weighted += weighted;
}

/* Turns a block's scores into weights, and brings the statistics up to date. */
NOINLINE void weigh_block(const struct head *h, const struct keys *k, const struct queries *q,
                          int64_t key, int64_t keys, int64_t place)
{
    for (int64_t r = 0; r < q->count; r++) {
        float *scores = q->weights + (place + r) * PITCH, *slopes = q->slopes + (place + r) * PITCH;
        mask_row(h, k, q->first + r, key, keys, scores);
        struct statistics before = q->statistics[r], s = {.largest = before.largest};
        for (int64_t i = 0; i < keys; i += VLEN)
            s.largest = vf32_max(vf32_load(scores + i), s.largest);
        int64_t i = 0;
        for (; i + (EXP_BATCH - 1) * VLEN < keys; i += EXP_BATCH * VLEN)
            weigh(EXP_BATCH, scores + i, slopes + i, &s);
        for (; i < keys; i += VLEN)
            weigh(1, scores + i, slopes + i, &s);
        vf32 shrink = vf32_exp_quick(before.largest - s.largest);
        q->largest[place + r] = s.largest;
        q->statistics[r] = (struct statistics){s.largest, vf32_fma(before.sum, shrink, s.sum),
                                               vf32_fma(before.weighted, shrink, s.weighted)};
    }
}

/* Joins each query's lanes, and lays out its rows for the products. */
NOINLINE void complete_rows(const struct queries *q)
{
    for (int64_t r = 0; r < q->count; r++) {
        struct statistics *s = &q->statistics[r];
        vf32 largest = vf32_splat(vf32_largest(s->largest));
        vf32 shrink = vf32_exp_quick(s->largest - largest);
        float sum = vf32_sum(s->sum * shrink), factor = sum == 0 ? 0 : 1 / sum;
        *s = (struct statistics){largest, vf32_splat(factor),
                                 vf32_splat(vf32_sum(s->weighted * shrink) * factor)};
        float *query = q->queries + r * q->query_panels.cols;
        float *gradient = q->gradients + r * q->gradient_panels.cols;
        if (isnan(sum))
            clear(query, q->query_panels.cols), clear(gradient, q->gradient_panels.cols);
        set_panel_row(q->query_panels, r, query);
        set_panel_row(q->gradient_panels, r, gradient);
    }
}

/* Gives a block its final weights, and turns its slopes into the scores' gradient. */
NOINLINE void normalize_block(const struct queries *q, int64_t keys, int64_t place)
{
    for (int64_t r = 0; r < q->count; r++) {
        float *weights = q->weights + (place + r) * PITCH,
              *slopes = q->slopes + (place + r) * PITCH;
        struct statistics s = q->statistics[r];
        vf32 factor = vf32_exp_quick(q->largest[place + r] - s.largest) * s.sum;
        for (int64_t i = 0; i < keys; i += VLEN) {
            vf32 weight = vf32_load(weights + i) * factor;
            vf32_store(weights + i, weight);
            vf32_store(slopes + i, weight * (vf32_load(slopes + i) - s.weighted));
        }
        if (isnan(s.sum[0]))
            clear(weights, KEYS), clear(slopes, KEYS);
    }
}

static void find_weights(const struct attention *a, const struct head *h, const struct keys *k,
                         const struct queries *q)
{
    int64_t size = a->query.dims[3], value_size = a->value.dims[3];
    struct factors queries = {q->queries, q->count, whole_vectors(size), size, 1};
    struct factors gradients = {q->gradients, q->count, whole_vectors(value_size), value_size, 1};
    for (int64_t r = 0; r < q->count; r++) {
        vs32 wild =
            read_row(&h->query, q->first + r, size, float_scale(a),
                     q->queries + r * queries.row_step) |
            read_row(&h->dst, q->first + r, value_size, 1, q->gradients + r * gradients.row_step);
        /* A true lane's bits are a NaN. */
        q->statistics[r] = (struct statistics){.largest = vf32_splat(-FLT_MAX), .sum = (vf32)wild};
    }
    for (int64_t key = q->first_key, place = 0; key < q->end_key; key += KEYS, place += q->count) {
        int64_t end = min64(key + KEYS, q->end_key);
        multiply_panels(queries, k->key_columns, 0, key, end, 0, q->weights + place * PITCH, PITCH);
        multiply_panels(gradients, k->value_columns, 0, key, end, 0, q->slopes + place * PITCH,
                        PITCH);
        weigh_block(h, k, q, key, end - key, place);
    }
    complete_rows(q);
}

static void add_gradients(const struct keys *k, const struct queries *q)
{
    int64_t cols = q->query_panels.cols, value_cols = q->gradient_panels.cols;
    clear(q->sums, q->count * cols);
    for (int64_t key = q->first_key, place = 0; key < q->end_key; key += KEYS, place += q->count) {
        int64_t keys = min64(KEYS, q->end_key - key);
        const float *weights = q->weights + place * PITCH, *slopes = q->slopes + place * PITCH;
        normalize_block(q, keys, place);
        multiply_panels((struct factors){weights, keys, 1, q->count, PITCH}, q->gradient_panels, 0,
                        0, value_cols, 1, k->value_sums + key * value_cols, value_cols);
        multiply_panels((struct factors){slopes, keys, 1, q->count, PITCH}, q->query_panels, 0, 0,
                        cols, 1, k->key_sums + key * cols, cols);
        multiply_panels((struct factors){slopes, q->count, PITCH, keys, 1}, k->key_panels, key, 0,
                        cols, 1, q->sums, cols);
    }
}

static void differentiate_block(const struct attention_backward_params *p,
                                const struct context *ctx, const struct keys *k, int64_t batch,
                                int64_t head, int64_t first)
{
    const struct attention *a = &p->attention;
    struct head h = head_of(a, ctx, batch, head);
    int64_t count = min64(p->block, a->query.dims[2] - first), size = a->query.dims[3];
    struct queries q = {
        .first = first,
        .count = count,
        .first_key = first_key(&h, first) / TILE_N * TILE_N,
        .end_key = end_key(&h, first + count - 1),
        .queries = at(ctx, p->queries),
        .gradients = at(ctx, p->gradients),
        .sums = at(ctx, p->query_sums),
        .weights = at(ctx, p->weights),
        .slopes = at(ctx, p->slopes),
        .query_panels = {at(ctx, p->query_panels), count, whole_vectors(size)},
        .gradient_panels = {at(ctx, p->gradient_panels), count, whole_vectors(a->value.dims[3])},
        .largest = at(ctx, p->largest),
        .statistics = at(ctx, p->statistics),
    };
    find_weights(a, &h, k, &q);
    add_gradients(k, &q);
    struct matrix diff_query = matrix_of(ctx, &p->diff_query, batch, head);
    for (int64_t r = 0; r < count; r++)
        if (isnan(q.statistics[r].sum[0]))
            differentiate_in_doubles(a, ctx, &h, first + r, &diff_query, k->key_sums,
                                     k->value_sums);
        else
            store_row(&diff_query, first + r, q.sums + r * whole_vectors(size), size,
                      float_scale(a));
}

KERNEL(attention_backward, attention_backward_params)
{
    const struct attention *a = &p->attention;
    int64_t split = take_digit(&item, p->splits), head = take_digit(&item, a->key.dims[1]);
    int64_t size = a->key.dims[3], value_size = a->value.dims[3], keys = valid_keys(a, ctx, item);
    int64_t cols = whole_vectors(size), value_cols = whole_vectors(value_size);
    struct keys k = {
        .key_columns = {at(ctx, p->key_columns), size, whole_vectors(keys)},
        .value_columns = {at(ctx, p->value_columns), value_size, whole_vectors(keys)},
        .key_panels = {at(ctx, p->key_panels), keys, cols},
        .poison = at(ctx, p->poison),
        .key_sums = at(ctx, p->key_sums),
        .value_sums = at(ctx, p->value_sums),
    };
    struct matrix key = matrix_of(ctx, &a->key, item, head);
    struct matrix value = matrix_of(ctx, &a->value, item, head);
    read_keys(&key, &value, &k);
    clear(k.key_sums, a->key.dims[2] * cols), clear(k.value_sums, a->key.dims[2] * value_cols);

    int64_t group = a->query.dims[1] / a->key.dims[1],
            blocks = ceil_div(a->query.dims[2], p->block);
    for (int64_t i = split; i < group * blocks; i += p->splits)
        differentiate_block(p, ctx, &k, item, head * group + i / blocks, i % blocks * p->block);

    int64_t entry = split * a->key.dims[0] + item;
    struct matrix diff_key = matrix_of(ctx, &p->diff_key, entry, head);
    struct matrix diff_value = matrix_of(ctx, &p->diff_value, entry, head);
    for (int64_t row = 0; row < a->key.dims[2]; row++) {
        store_row(&diff_key, row, k.key_sums + row * cols, size, 1);
        store_row(&diff_value, row, k.value_sums + row * value_cols, value_size, 1);
    }
}
