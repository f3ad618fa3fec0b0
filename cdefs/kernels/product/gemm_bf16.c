#include "kernels/product/gemm.h"

INLINE void store_vector(const f32 *sums, vf32 bias, const u16 *addend, vf32 low, vf32 high,
                         u16 *dst, int64_t count)
{
    vf32 x = vf32_load(sums) + bias;
    if (addend)
        x += vf32_load_as_upto(TYPE_BF16, addend, count);
    vf32_store_bf16_upto(dst, vf32_clamp(x, low, high), count);
}

/* For evenly spaced rows of at most SPAN columns. */
static void store_rows(const struct output *o, const struct context *ctx, struct block b)
{
    const struct fusion *f = &o->fusion;
    const struct epilogue *e = &o->epilogue;
    const u16 *addend = f->has_addend ? (u16 *)operand_at(e, ctx, f->addend, b.row, b.col) : NULL;
    const int64_t stride = operand_row_stride(e, 0),
                  addend_stride = operand_row_stride(e, f->addend);
    const vf32 low = vf32_splat(f->low), high = vf32_splat(f->high);
    u16 *dst = (u16 *)operand_at(e, ctx, 0, b.row, b.col);
    vf32 bias[SPAN / VLEN];
    UNROLLED_FOR (int c = 0; c < SPAN; c += VLEN)
        bias[c / VLEN] =
            f->bias && c < b.cols
                ? vf32_load_upto((f32 *)operand_at(e, ctx, f->bias, 0, b.col + c), b.cols - c)
                : vf32_splat(-0.0f);
    for (; b.rows > 0; b.rows--, b.data += b.stride, dst += stride) {
        UNROLLED_FOR (int c = 0; c < SPAN; c += VLEN)
            if (c < b.cols)
                store_vector(b.data + c, bias[c / VLEN], addend ? addend + c : NULL, low, high,
                             dst + c, b.cols - c);
        if (addend)
            addend += addend_stride;
    }
}

/* output_block, with the instruction that rounds to bf16. */
static void finish_block(const struct output *o, const struct context *ctx, const struct block *b,
                         int integer)
{
    const struct fusion *f = &o->fusion;
    if (f->kind != FUSION_FLOAT || o->epilogue.operands[0].type != TYPE_BF16 || f->src_scale ||
        f->weights_scale || f->sum_scale != 1 || f->sum_zero_point != 0) {
        output_block(o, ctx, b, integer);
        return;
    }
    struct block part = *b;
    for (int64_t end = b->row + b->rows; part.row < end; part.row += part.rows) {
        part.rows = min64(end - part.row, even_rows(&o->epilogue, part.row));
        part.data = b->data + (part.row - b->row) * b->stride;
        store_rows(o, ctx, part);
    }
}

KERNEL(gemm_bf16, gemm_params)
{
    gemm_run(p, ctx, item, multiply_bf16, finish_block, 0);
}
