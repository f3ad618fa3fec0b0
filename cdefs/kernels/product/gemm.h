/* One item of `struct gemm_params`, for any kind of word. */
#pragma once
#include "include/gemm.h"
#include "kernels/product/im2col.h"
#include "kernels/product/requantize.h"
#include "kernels/product/sparse.h"
#include "kernels/product/zero_points.h"

_Static_assert(SPAN % TILE_N == 0, "a span holds whole panels");

_Static_assert(MAX_BLOCK_ROWS <= 256, "a byte numbers the rows of a block");

/* Skipping zeros turns a sum that has underflowed to -0 into +0. Adding these does so too. */
static const float ZEROS[TILE_N];

struct gemm {
    const struct gemm_params *p;
    const struct context *ctx;
    struct share share;
    int32_t padding;
    uintptr_t addresses[MAX_BLOCK_ROWS];
    struct point corners[MAX_BLOCK_ROWS];
    int64_t offsets[MAX_BLOCK_TAPS];
};

/* These three point the tile at `t->taps` taps from `tap` on, and `t->depth` words from `word`. */
INLINE void read_in_place(struct gemm *g, struct tile *t, int64_t tap, int64_t word)
{
    const struct image *src = &g->p->src;
    for (int64_t i = 0; i < t->taps; i++)
        g->offsets[i] = (int64_t)point_offset(src, tap_point(src->windows, tap + i)) + 4 * word;
    t->rows = g->addresses;
    t->tap_stride = 0;
}

INLINE void read_through_table(struct gemm *g, struct tile *t, int64_t tap, int64_t word)
{
    const struct image *src = &g->p->src;
    uintptr_t *table = at(g->ctx, g->p->table), padding = (uintptr_t)at(g->ctx, g->p->padding);
    t->rows = table;
    t->tap_stride = g->share.rows;
    t->zeros = g->padding ? 0 : padding;

    /* Only the windows that reach over an edge need a test for each tap. */
    uint8_t edges[MAX_BLOCK_ROWS];
    int64_t rows = g->share.rows, edge_count = 0;
    struct point far = tap_point(src->windows, g->p->taps - 1);
    for (int64_t r = 0; r < rows; r++) {
        edges[edge_count] = (uint8_t)r;
        edge_count += !(is_inside(src->windows, g->corners[r], (struct point){0, 0, 0}) &
                        is_inside(src->windows, g->corners[r], far));
    }
    for (int64_t i = 0; i < t->taps; i++, table += rows) {
        struct point point = tap_point(src->windows, tap + i);
        uintptr_t offset = point_offset(src, point) + 4 * (uintptr_t)word;
        int64_t r = 0;
        for (; r + VLEN / 2 <= rows; r += VLEN / 2)
            vs32_store(table + r, (vs32)((vu64)vs32_load(g->addresses + r) + offset));
        for (; r < rows; r++)
            table[r] = g->addresses[r] + offset;
        for (const uint8_t *edge = edges; edge < edges + edge_count; edge++)
            table[*edge] =
                is_inside(src->windows, g->corners[*edge], point) ? table[*edge] : padding;
        g->offsets[i] = 0;
    }
}

INLINE void read_columns(struct gemm *g, struct tile *t, int64_t tap, int64_t word)
{
    const struct gemm_params *p = g->p;
    char *columns = at(g->ctx, p->columns);
    uintptr_t *table = at(g->ctx, p->table);
    int64_t first = word * per_word(p->word);
    int64_t count = min64(t->depth * per_word(p->word), p->src.channels - first);
    /* An odd number of cache lines spreads the rows over the cache's sets. */
    int64_t stride = (ceil_div(t->taps * t->depth, 16) | 1) * 64;
    struct column_copy copy = {&p->src, g->addresses, g->corners, g->share.rows,
                               p->word, g->padding,   stride};
    for (int64_t i = 0; i < t->taps; i++)
        copy_tap(&copy, tap + i, first, count, columns + 4 * i * t->depth);
    for (int64_t r = 0; r < g->share.rows; r++)
        table[r] = (uintptr_t)(columns + r * stride);
    g->offsets[0] = 0;
    t->rows = table;
    t->tap_stride = 0;
    t->depth *= t->taps;
    t->taps = 1;
}

INLINE void add_row_sums(const struct gemm *g, const struct tile *t, uint32_t *row_sums)
{
    for (int64_t tap = 0; tap < t->taps; tap++)
        for (int64_t r = 0; r < g->share.rows; r++) {
            uintptr_t row = t->rows[tap * t->tap_stride + r] + (uintptr_t)t->offsets[tap];
            row_sums[r] += sum_words(g->p->word, (const void *)row, t->depth);
        }
}

/* The terms that `source_term` left out: those of a z that differs from `z0`, and of v. */
INLINE void finish_zero_points(const struct gemm *g, const struct block *b, uint32_t z0,
                               const s32 *weight_sums, const uint32_t *row_sums)
{
    const struct gemm_params *p = g->p;
    /* The rest of each tap's last word holds padding, which the row sums include. */
    uint32_t products = (uint32_t)(p->taps * p->src.channels);
    uint32_t spare = ((uint32_t)(p->taps * p->depth * per_word(p->word)) - products) *
                     (uint32_t)word_code(p->word, g->padding);
    for (int64_t r = 0; r < b->rows; r++) {
        uint32_t z = source_zero_point(&p->output, g->ctx, b->row + r, p->shift);
        for (int64_t c = 0; c < b->cols; c += VLEN) {
            float *sums = b->data + r * b->stride + c;
            vu32 x = (vu32)vs32_load(sums) - (vu32)vs32_load(weight_sums + c) * (z - z0);
            if (p->output.weights_zero_point)
                x -= weights_zero_points(&p->output, g->ctx, b->row + r, b->col + c, b->cols - c) *
                     (row_sums[r] - spare - products * z);
            vs32_store(sums, (vs32)x);
        }
    }
}

/* What this thread is likely to need after the weights of column `col` and word `k`. */
INLINE void plan_prefetch(const struct gemm *g, struct tile *t, const char *weights, int64_t col,
                          int64_t k)
{
    const struct blocking *b = &g->p->blocking;
    const struct share *s = &g->share;
    int64_t depth = g->p->taps * g->p->depth, words = t->taps * t->depth, skip = 0;
    t->prefetch_bytes = words * TILE_N * 4;
    if (g->p->prefetches_source) {
        /* The weights are already in the cache, so each panel prefetches a share of the next block
         * of pixels instead. */
        const struct image *src = &g->p->src;
        uintptr_t last = g->addresses[s->rows - 1];
        t->prefetch_bytes = (int64_t)(last - g->addresses[0]) / ceil_div(b->cols, TILE_N) + 64;
        t->prefetch = last + point_offset(src, tap_point(src->windows, g->p->taps - 1)) +
                      (uintptr_t)(t->prefetch_bytes * (col / TILE_N));
        return;
    }
    if (b->rows_fastest && b->row_blocks > 1) {
        /* The row blocks share out the next block of columns. */
        col += b->block_cols;
        t->prefetch_bytes /= b->row_blocks;
        skip = t->prefetch_bytes * s->row_block;
    } else if (col + TILE_N < s->col + s->cols) {
        col += TILE_N;
    } else if (k + words < depth) {
        col = s->col;
        k += words;
    } else {
        col = col + TILE_N < b->cols || b->row_blocks == 1 ? col + TILE_N : 0;
        k = 0;
    }
    t->prefetch = (uintptr_t)weights + (uintptr_t)(4 * (col * depth + k * TILE_N) + skip);
}

/* The last block of a panel's reduction, if the tile can turn the sums into dst's codes. */
INLINE int multiply_to_codes(tile_fn *multiply, const struct tile *t, const struct output *o,
                             const struct context *ctx, const struct block *sums, int first)
{
    struct requantizer q;
    if ((sums->cols % VLEN && !HAS_BYTE_MASKS) || !load_requantizer(&q, o, ctx, sums) ||
        !start_requantizer(&q, o->epilogue.operands[0].type))
        return 0;
    struct tile last = *t;
    if (!first)
        last.adds[0] = (struct rows){sums->data, sums->stride};
    last.codes = &q;
    last.out = operand_at(&o->epilogue, ctx, 0, sums->row, sums->col);
    last.out_stride = operand_row_stride(&o->epilogue, 0);
    multiply(&last, sums->rows, ceil_div(sums->cols, VLEN));
    return 1;
}

/* Multiplies SPARSE_COLS columns when their first panel comes, which is `done` into the item. What
 * is left for the tile, in each of those panels, is to add and to store. */
INLINE void take_sparse_sums(const struct gemm *g, struct tile *t, const struct block *b,
                             int64_t done, int first)
{
    const struct gemm_params *p = g->p;
    float *sums = at(g->ctx, p->sparse_sums);
    int64_t panel_bytes = 4 * TILE_N * p->taps * p->depth;
    if (done % SPARSE_COLS == 0) {
        t->prefetch += (uintptr_t)((SPARSE_COLS / TILE_N - 1) * panel_bytes);
        multiply_sparse(t, b->rows, panel_bytes, sums);
    }
    sums += done % SPARSE_COLS;
    t->taps = 0;
    if (first) {
        t->adds[0] = (struct rows){sums, SPARSE_COLS};
        return;
    }
    for (int64_t r = 0; r < b->rows; r++)
        UNROLLED_FOR (int c = 0; c < TILE_N; c += VLEN) {
            float *earlier = b->data + r * b->stride + c;
            vf32_store(earlier, vf32_load(sums + r * SPARSE_COLS + c) + vf32_load(earlier));
        }
}

/* `finish` does what output_block does, for at most SPAN columns. */
INLINE void gemm_run(const struct gemm_params *p, const struct context *ctx, int64_t item,
                     tile_fn *multiply, __typeof__(output_block) *finish, int integer)
{
    const struct output *o = &p->output;
    struct gemm g;
    struct share s = g.share = share_of(&p->blocking, item);
    g.p = p;
    g.ctx = ctx;
    int64_t depth = p->taps * p->depth, gathers = p->columns.slot != SLOT_NONE;
    int64_t row = s.row + s.batch * p->batch_rows, first_col = s.batch * p->batch_cols;
    uintptr_t src = (uintptr_t)at(ctx, p->src.at) +
                    (uintptr_t)strided_offset(s.batch, p->batch_rank, p->batch_dims, p->batch_src);
    const char *weights = (const char *)at(ctx, p->weights) +
                          strided_offset(s.batch, p->batch_rank, p->batch_dims, p->batch_weights);
    const s32 *weight_sums = (const s32 *)weights + ceil_div(p->blocking.cols, VLEN) * VLEN * depth;
    locate_pixels(&p->src, src, s.row, s.rows, g.addresses,
                  p->padded || gathers ? g.corners : NULL);

    uint32_t z = integer ? source_zero_point(o, ctx, row, p->shift) : 0, row_sums[MAX_BLOCK_ROWS];
    int corrects = integer && p->output.corrects_rows;
    if (corrects)
        memset(row_sums, 0, sizeof row_sums);
    g.padding = word_of(p->word, (int32_t)z);
    if (p->padded && !gathers)
        fill_words(at(ctx, p->padding), p->block_depth, g.padding);

    int64_t tap = 0, word = 0, k = 0;
    do {
        struct tile t = {.offsets = g.offsets,
                         .taps = min64(p->block_taps, p->taps - tap),
                         .depth = min64(p->block_depth, p->depth - word),
                         .step = 4};
        int64_t taps = t.taps, words = t.depth;
        int first = k == 0, last = k + taps * words == depth;
        if (gathers)
            read_columns(&g, &t, tap, word);
        else if (p->padded)
            read_through_table(&g, &t, tap, word);
        else
            read_in_place(&g, &t, tap, word);
        if (corrects && o->weights_zero_point)
            add_row_sums(&g, &t, row_sums);

        int may_skip = !integer && p->sparse_sums.slot != SLOT_NONE;
        int64_t sparse_cols = 0, tile_taps = t.taps;
        if (may_skip && is_sparse(&t, s.rows, p->sparse_density))
            sparse_cols = s.cols - s.cols % SPARSE_COLS;

        float *span = at(ctx, p->sums);
        int64_t unfinished = 0;
        for (int64_t done = 0; done < s.cols; done += TILE_N) {
            int64_t col = s.col + done;
            struct block b = {span + done % SPAN,          SPAN, row, s.rows, first_col + col,
                              min64(TILE_N, s.cols - done)};
            _Alignas(vs32) int32_t term[TILE_N];
            t.adds[0] = (struct rows){NULL, 0};
            if (z && first && depth) {
                source_term(term, z, weight_sums + col, b.cols);
                t.adds[0].data = term;
            }
            t.weights = weights + 4 * (col * depth + k * ceil_div(b.cols, VLEN) * VLEN);
            t.taps = tile_taps;
            plan_prefetch(&g, &t, weights, col, k);
            if (done < sparse_cols)
                take_sparse_sums(&g, &t, &b, done, first);
            else if (may_skip && first && !o->fusion.bias)
                t.adds[0].data = ZEROS;
            if (integer && last && !corrects &&
                multiply_to_codes(multiply, &t, o, ctx, &b, first)) {
                /* The tile has stored them, but earlier panels of the span may be waiting. */
                if (unfinished)
                    output_block(o, ctx,
                                 &(struct block){b.data - unfinished, SPAN, row, s.rows,
                                                 b.col - unfinished, unfinished},
                                 1);
                unfinished = 0;
            } else if (multiply_panel(multiply, &t, o, ctx, &b, first, last)) {
                if (corrects)
                    finish_zero_points(&g, &b, z, weight_sums + col, row_sums);
                unfinished += b.cols;
            }
            if ((done + TILE_N) % SPAN && done + TILE_N < s.cols)
                continue;
            /* The unfinished panels are the span's last. */
            if (unfinished)
                finish(o, ctx,
                       &(struct block){b.data + b.cols - unfinished, SPAN, row, s.rows,
                                       b.col + b.cols - unfinished, unfinished},
                       integer);
            unfinished = 0;
            if (!(first && last))
                span += s.rows * SPAN;
        }
        k += taps * words;
        word += words;
        if (word == p->depth) {
            word = 0;
            tap += taps;
        }
    } while (k < depth);
}
