/* Steps through the rows of an item's patch, with no division between neighbours. */
#pragma once
#include "include/walk.h"
#include "kernels/rowwise/rows.h"

/* `at` is each operand's element at the patch's first column. `even` more rows are `steps` apart.
 */
struct cursor {
    char *at[WALK_OPERANDS];
    int64_t steps[WALK_OPERANDS], row, end, even, col, cols;
};

INLINE void seek(struct cursor *c, const struct row_walk *w, const struct context *ctx,
                 int operands)
{
    int64_t offsets[WALK_OPERANDS] = {0}, rest = c->row;
    for (int d = w->row_rank - 1; d >= 0; d--) {
        int64_t digit = d ? take_digit(&rest, w->row_dims[d]) : rest;
        if (d == w->row_rank - 1)
            c->even = w->row_dims[d] - digit - 1;
        UNROLLED_FOR (int k = 0; k < operands; k++)
            offsets[k] += digit * w->operands[k].row_strides[d];
    }
    UNROLLED_FOR (int k = 0; k < operands; k++) {
        const struct operand *o = &w->operands[k];
        c->at[k] =
            (char *)at(ctx, o->at) + (offsets[k] + c->col * o->col_stride) * type_size(o->type);
        c->steps[k] = o->row_strides[w->row_rank - 1] * type_size(o->type);
    }
}

INLINE struct cursor first_row(const struct row_walk *w, const struct context *ctx, int64_t item,
                               int operands)
{
    struct patch b = take_patch(&w->grid, &item);
    struct cursor c = {.row = b.row, .end = b.row + b.rows, .col = b.col, .cols = b.cols};
    seek(&c, w, ctx, operands);
    return c;
}

INLINE void next_row(struct cursor *c, const struct row_walk *w, const struct context *ctx,
                     int operands)
{
    if (++c->row == c->end)
        return;
    if (c->even-- == 0)
        seek(c, w, ctx, operands);
    else
        UNROLLED_FOR (int k = 0; k < operands; k++)
            c->at[k] += c->steps[k];
}

/* Loops over the item's rows with the cursor `c`, which follows the first `operands` operands. */
#define FOR_ROWS(c, walk, ctx, item, operands)                                                     \
    for (struct cursor c = first_row(walk, ctx, item, operands); c.row < c.end;                    \
         next_row(&c, walk, ctx, operands))
