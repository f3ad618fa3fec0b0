#include "kernels/epilogue/epilogue.h"

/* A block, with its rows padded to whole vectors, holds at most MAP_BLOCK floats. */
KERNEL(map, map_params)
{
    _Alignas(vf32) float data[MAP_BLOCK];
    struct block block = block_of_item(data, item, p->rows, p->cols, p->block_rows, p->block_cols);
    epilogue_load(&p->epilogue, ctx, p->source, &block);
    epilogue_apply(&p->epilogue, ctx, &block);
}
