#pragma once
#include "include/epilogue.h"
#include "simd.h"

/* Part of a result, held in scratch or on the stack. `stride` is a multiple of VLEN. The lanes
 * between `cols` and the end of its last vector may hold anything, and may be overwritten. */
struct block {
    float *data;
    int64_t stride, row, rows, col, cols;
};

/* An item's part of a result of `rows` by `cols` that is cut into blocks, columns fastest. */
INLINE struct block block_of_item(float *data, int64_t item, int64_t rows, int64_t cols,
                                  int64_t block_rows, int64_t block_cols)
{
    int64_t col = take_digit(&item, ceil_div(cols, block_cols)) * block_cols;
    int64_t row = item * block_rows, width = min64(block_cols, cols - col);
    return (struct block){
        data, ceil_div(width, VLEN) * VLEN, row, min64(block_rows, rows - row), col, width};
}

/* Runs the stages over the block, in place, and stores it to dst. */
#define epilogue_apply BASE_NAME(epilogue_apply)
void epilogue_apply(const struct epilogue *e, const struct context *ctx, const struct block *block);

/* The same for a block of s32. With no stages, an s32 dst gets the very same values. */
#define epilogue_apply_s32 BASE_NAME(epilogue_apply_s32)
void epilogue_apply_s32(const struct epilogue *e, const struct context *ctx,
                        const struct block *block);

/* Fills the block from one operand, as floats. */
#define epilogue_load BASE_NAME(epilogue_load)
void epilogue_load(const struct epilogue *e, const struct context *ctx, int operand,
                   const struct block *block);

/* The address of one element of an operand. */
INLINE char *operand_at(const struct epilogue *e, const struct context *ctx, int operand,
                        int64_t row, int64_t col)
{
    const struct operand *o = &e->operands[operand];
    int64_t offset = strided_offset(row, e->row_rank, e->row_dims, o->row_strides);
    return (char *)at(ctx, o->at) + (offset + col * o->col_stride) * type_size(o->type);
}

/* The step between rows, in elements. It holds for `even_rows` rows from `row` on. */
INLINE int64_t operand_row_stride(const struct epilogue *e, int operand)
{
    return e->operands[operand].row_strides[e->row_rank - 1];
}

INLINE int64_t even_rows(const struct epilogue *e, int64_t row)
{
    int64_t run = e->row_dims[e->row_rank - 1];
    return e->row_rank == 1 ? run - row : run - row % run;
}
