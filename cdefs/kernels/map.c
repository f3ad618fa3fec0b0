#include "kernels/epilogue.h"

/* A block, with its rows padded to whole vectors, holds at most MAP_BLOCK floats. */
KERNEL(map, map_params)
{
    _Alignas(vf32) float data[MAP_BLOCK];
    int64_t col = take_digit(&item, ceil_div(p->cols, p->block_cols)) * p->block_cols;
    int64_t row = item * p->block_rows, cols = min64(p->block_cols, p->cols - col);
    struct block block = {
        data, ceil_div(cols, VLEN) * VLEN, row, min64(p->block_rows, p->rows - row), col, cols};
    epilogue_load(&p->epilogue, ctx, p->source, &block);
    epilogue_apply(&p->epilogue, ctx, &block);
}
