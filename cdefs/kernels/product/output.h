/* Applies the epilogue to sums of products and stores them, using a fast path where one fits. */
#pragma once
#include "include/product.h"
#include "kernels/epilogue/epilogue.h"
#include "kernels/product/tile.h"

/* Columns are finished this many at a time, because that many bytes fill a vector. */
enum { SPAN = 4 * VLEN };

/* Finishes a block of f32 sums, or of s32 sums if `integer`. The block is overwritten. */
#define output_block BASE_NAME(output_block)
void output_block(const struct output *o, const struct context *ctx, const struct block *b,
                  int integer);

/* Points the tile at dst, with the bias, addend and clamp, if it can store the block itself. The
 * block then needs only activate_block. */
#define output_from_tile BASE_NAME(output_from_tile)
int output_from_tile(const struct output *o, const struct context *ctx, const struct block *b,
                     struct tile *t);

/* Runs the fusion's activations on a block of dst, whose rows are evenly spaced. */
#define activate_block BASE_NAME(activate_block)
void activate_block(const struct output *o, const struct context *ctx, const struct block *b);

/* One item of a `struct blocking`. `batch` is what is left of the item's index. */
struct share {
    int64_t row, rows, col, cols, row_block, batch;
};

INLINE struct share share_of(const struct blocking *b, int64_t item)
{
    struct share s;
    int64_t col_blocks = ceil_div(b->cols, b->block_cols);
    s.row_block = b->rows_fastest ? take_digit(&item, b->row_blocks) : 0;
    s.col = take_digit(&item, col_blocks) * b->block_cols;
    s.row_block = b->rows_fastest ? s.row_block : take_digit(&item, b->row_blocks);
    s.cols = min64(b->block_cols, b->cols - s.col);
    s.batch = item;

    /* Blocks hold whole tiles where they can. The rows that the last tile lacks are taken evenly
     * from the blocks. */
    int64_t tiles = ceil_div(b->rows, TILE_M), missing = tiles * TILE_M - b->rows;
    int64_t each = tiles / b->row_blocks, longer = tiles % b->row_blocks, ends[2];
    for (int i = 0; i < 2; i++) {
        int64_t block = s.row_block + i;
        ends[i] = (block * each + min64(block, longer)) * TILE_M - missing * block / b->row_blocks;
    }
    s.row = ends[0];
    s.rows = ends[1] - ends[0];
    return s;
}

/* Adds one block of the reduction to a panel whose sums so far, unless `first`, are in `sums`.
 * Returns whether the sums are complete and still need output_block. */
INLINE int multiply_panel(tile_fn *multiply, struct tile *t, const struct output *o,
                          const struct context *ctx, const struct block *sums, int first, int last)
{
    if (!first)
        t->adds[0] = (struct rows){sums->data, sums->stride};
    int stored = last && output_from_tile(o, ctx, sums, t);
    if (!stored) {
        t->adds[1].data = t->adds[2].data = NULL;
        t->has_clamp = 0;
        t->out = sums->data;
        t->out_stride = sums->stride;
    }
    multiply(t, sums->rows, ceil_div(sums->cols, VLEN));
    if (stored && o->fusion.activations)
        activate_block(o, ctx, sums);
    return last && !stored;
}
