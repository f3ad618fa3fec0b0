/* Turns integer sums into 8-bit codes, without the epilogue's division.
 *
 * One FMA comes within `margin` of what the epilogue's five roundings give. So where both ends of
 * that margin round to one code, it is the epilogue's code. About one sum in 2,000 is too near a
 * tie, and its row takes the long way. */
#pragma once
#include "bytes.h"
#include "kernels/product/output.h"

/* The values of a fusion, for up to SPAN columns. */
struct fused_values {
    vf32 weights_scale[4], bias[4], src_scale, dst_scale, dst_zero_point, low, high;
    float sum_scale, sum_zero_point;
};

/* Returns 0 if they are too extreme for an 8-bit dst's fast paths. For such a dst, `low` and `high`
 * are in codes, and apply last. */
#define load_fused_values BASE_NAME(load_fused_values)
int load_fused_values(const struct output *o, const struct context *ctx, int64_t col, int64_t cols,
                      struct fused_values *c);

/* For SPAN columns. Codes are u8 until `flip` turns them into s8. */
struct requantizer {
    vf32 scale[4], under[4], over[4];
    vu8 low, high, flip;
    int64_t cols;
    struct fused_values exact;
};

/* Fills in the rest from `exact`. Returns 0 for values so extreme that the margin would not hold.
 */
INLINE int start_requantizer(struct requantizer *q, enum data_type type)
{
    const struct fused_values *c = &q->exact;
    vf32 inverse = 1 / c->dst_scale;
    int shift = byte_is_signed(type) ? 128 : 0;
    vs32 tame = (c->dst_scale > 0x1p-40f) & (c->dst_scale < 0x1p40f);
    UNROLLED_FOR (int v = 0; v < 4; v++) {
        vf32 bias = c->bias[v] * inverse, offset = bias + (c->dst_zero_point + (float)shift);
        vf32 size = vf32_abs(bias) + vf32_abs(c->dst_zero_point);
        /* The roundings of both ways add up to less, for any result from -129 to 256. */
        vf32 margin = 0x1p-24f * (3072 + 11 * size);
        q->scale[v] = c->src_scale * c->weights_scale[v] * inverse;
        q->under[v] = offset - margin;
        q->over[v] = offset + margin;
        /* Then no result overflows s32. */
        tame &= (vf32_abs(q->scale[v]) < 0.75f) & (size < 0x1p28f);
    }
    q->low = vu8_splat(vf32_round_to_s32(c->low)[0] + shift);
    q->high = vu8_splat(vf32_round_to_s32(c->high)[0] + shift);
    q->flip = vu8_splat(shift);
    return !vs32_any(~tame);
}

/* Loads `exact` for a block of up to SPAN columns, if the fusion is one that `requantize` can do.
 */
INLINE int load_requantizer(struct requantizer *q, const struct output *o,
                            const struct context *ctx, const struct block *b)
{
    q->cols = b->cols;
    return o->fusion.kind == FUSION_QUANTIZED && !o->fusion.has_addend &&
           even_rows(&o->epilogue, b->row) >= b->rows &&
           load_fused_values(o, ctx, b->col, b->cols, &q->exact);
}

/* Loads limit `requantize`. So with registers to spare, a run of rows keeps its scales in `held`.
 */
INLINE const vf32 *hold_scales(const struct requantizer *q, vf32 held[4], int vectors)
{
    if (TILE_V < 4)
        return q->scale;
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        vf32 scale = q->scale[v];
        PIN_VECTOR(scale);
        held[v] = scale;
    }
    return held;
}

/* The codes of the first `vectors` of sums, in the order of vu8_pack. */
INLINE vu8 requantize(const struct requantizer *q, const vf32 *scales, const vs32 *sums,
                      int vectors)
{
    vs32 under[4] = {0}, over[4] = {0};
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        vf32 x = vf32_from_s32(sums[v]);
        under[v] = vf32_round_to_s32(vf32_fma(x, scales[v], q->under[v]));
        over[v] = vf32_round_to_s32(vf32_fma(x, scales[v], q->over[v]));
    }
    vu8 codes = vu8_pack(under);
    if (__builtin_expect(vu8_differ(codes, vu8_pack(over)), 0)) {
        /* `volatile` leaves the registers to the usual way. */
        const volatile struct fused_values *exact = &q->exact;
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            vf32 x = vf32_from_s32(sums[v]) * exact->src_scale * exact->weights_scale[v];
            x = (x + exact->bias[v]) / exact->dst_scale + exact->dst_zero_point;
            under[v] = vf32_round_to_s32(x) + q->flip[0];
        }
        codes = vu8_pack(under);
    }
    return vu8_min(vu8_max(codes, q->low), q->high) ^ q->flip;
}
