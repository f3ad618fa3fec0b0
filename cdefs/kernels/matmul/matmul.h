/* What the kernels of `struct matmul_params` share: finding an item's operands, and running the
 * register tile on weights that are converted a few panels at a time. */
#pragma once
#include "include/matmul.h"
#include "kernels/product/output.h"

INLINE const char *matrix_at(const struct matmul_params *p, const struct context *ctx,
                             const struct matrix *m, int64_t index)
{
    return (const char *)at(ctx, m->at) +
           strided_offset(index, p->batch_rank, p->batch_dims, m->batch_strides);
}

/* Part of a matrix of weights. */
struct region {
    int64_t k, depth, col, cols;
};

/* Writes a region as the tile's f32 panels, one after another. */
typedef void panels_fn(const struct matmul_params *p, const struct context *ctx,
                       const char *weights, struct region r, float *panels);

/* While the tile works on a region of narrow weights, it fetches as much of the next columns'. */
INLINE void fetch_next_panels(const struct matmul_params *p, const char *weights, struct region r,
                              struct tile *t)
{
    const int64_t next = (r.col + r.cols) / NARROW_COLS * p->narrow.panel_bytes;
    const int64_t per_k = r.cols / NARROW_COLS * p->narrow.panel_bytes / p->depth;
    t->prefetch = (uintptr_t)weights + (uintptr_t)(next + r.k * per_k);
    t->prefetch_bytes = r.depth * per_k;
}

/* One item, for an f32 source with any strides, or for rows of other 32-bit words. The depth counts
 * words, and must not be zero. */
INLINE void multiply_converting(const struct matmul_params *p, const struct context *ctx,
                                int64_t item, panels_fn *convert, tile_fn *multiply)
{
    struct share s = share_of(&p->blocking, item);
    float *panels = at(ctx, p->panels), *sums = at(ctx, p->sums);
    const char *first = at(ctx, p->src.at);
    uintptr_t rows[MAX_BLOCK_ROWS];
    for (int64_t r = 0; r < s.rows; r++)
        rows[r] = (uintptr_t)(first + (s.row + r) * p->src.row_stride);
    int64_t offset, end = min64((s.batch + 1) * p->block_matrices, p->matrices);
    struct tile t = {.rows = rows, .offsets = &offset, .taps = 1, .step = p->src.col_stride};
    for (int64_t matrix = s.batch * p->block_matrices; matrix < end; matrix++) {
        const char *src = matrix_at(p, ctx, &p->src, matrix);
        const char *weights = matrix_at(p, ctx, &p->weights, matrix);
        for (int64_t k = 0; k < p->depth; k += t.depth) {
            t.depth = min64(p->block_depth, p->depth - k);
            offset = src - first + k * t.step;
            for (int64_t done = 0; done < s.cols; done += p->panel_cols) {
                struct region r = {k, t.depth, s.col + done, min64(p->panel_cols, s.cols - done)};
                convert(p, ctx, weights, r, panels);
                fetch_next_panels(p, weights, r, &t);
                for (int64_t c = 0; c < r.cols; c += TILE_N) {
                    struct block b = {sums + (done + c) * s.rows,
                                      TILE_N,
                                      matrix * p->blocking.rows + s.row,
                                      s.rows,
                                      r.col + c,
                                      min64(TILE_N, r.cols - c)};
                    t.adds[0].data = NULL;
                    t.weights = panels + c * t.depth;
                    int is_last = k + t.depth == p->depth;
                    if (multiply_panel(multiply, &t, &p->output, ctx, &b, k == 0, is_last))
                        output_block(&p->output, ctx, &b, 0);
                }
            }
        }
    }
}

/* Where column `c` of a region starts in its panels, and the floats from one k to the next. */
INLINE float *panel_column(float *panels, struct region r, int64_t c, int64_t *step)
{
    int64_t panel = c - c % TILE_N;
    *step = min64(TILE_N, ceil_div(r.cols - panel, VLEN) * VLEN);
    return panels + panel * r.depth + c - panel;
}
