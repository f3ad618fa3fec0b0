/* With a the source's codes, w the weights and z, v their zero points, over K products:
 *     sum (a - z)(w - v) = sum a w - z sum w - v (sum a - K z)
 * Packing stores each column's sum w. The arithmetic wraps, and is exact if the result fits. */
#pragma once
#include "kernels/product/output.h"

/* z for one row of the result, as the words hold it. */
INLINE uint32_t source_zero_point(const struct output *o, const struct context *ctx, int64_t row,
                                  int shift)
{
    if (!o->src_zero_point)
        return (uint32_t)shift;
    return (uint32_t)shift + *(const u32 *)operand_at(&o->epilogue, ctx, o->src_zero_point, row, 0);
}

/* v for up to VLEN columns. */
INLINE vu32 weights_zero_points(const struct output *o, const struct context *ctx, int64_t row,
                                int64_t col, int64_t count)
{
    const f32 *v = (const f32 *)operand_at(&o->epilogue, ctx, o->weights_zero_point, row, col);
    if (o->epilogue.operands[o->weights_zero_point].col_stride)
        return (vu32)vf32_load_upto(v, count);
    return (vu32)vs32_splat(*(const s32 *)v);
}

/* Fills `term` with -z sum w, for a panel. */
INLINE void source_term(int32_t term[TILE_N], uint32_t z, const s32 *weight_sums, int64_t cols)
{
    for (int64_t c = 0; c < cols; c += VLEN)
        vs32_store(term + c, (vs32)((vu32)vs32_load(weight_sums + c) * -z));
}
