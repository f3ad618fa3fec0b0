/* The epilogue's arithmetic for a quantized residual or gate, in one pass. */
#include "include/binary_codes.h"
#include "kernels/epilogue/binary.h"
#include "kernels/rowwise/cursor.h"

struct codings {
    vf32 scale[3], zero_point[3], low, high;
};

INLINE vu8 combine_codes(enum data_type type, enum binary_algorithm how, const struct codings *c,
                         const char *x, const char *y)
{
    vf32 lowest = vf32_splat((float)type_lowest(type));
    vs32 codes[4];
    UNROLLED_FOR (int v = 0; v < 4; v++) {
        vf32 a = (vf32_load_as(type, x + v * VLEN) - c->zero_point[1]) * c->scale[1];
        vf32 b = (vf32_load_as(type, y + v * VLEN) - c->zero_point[2]) * c->scale[2];
        vf32 real = vf32_clamp(vf32_binary(how, a, b), c->low, c->high);
        vf32 code = vf32_nan_to_zero(real / c->scale[0]) + c->zero_point[0];
        codes[v] = vf32_round_to_s32(vf32_clamp(code, lowest, lowest + 255));
    }
    return vu8_narrow(codes, type == TYPE_S8);
}

INLINE void combine_rows(enum data_type type, enum binary_algorithm how,
                         const struct binary_codes_params *p, const struct context *ctx,
                         int64_t item)
{
    struct codings codings = {.low = vf32_splat(p->low), .high = vf32_splat(p->high)};
    UNROLLED_FOR (int i = 0; i < 3; i++) {
        codings.scale[i] = vf32_splat(scale_at(ctx, p->codings[i].scale));
        codings.zero_point[i] = vf32_splat(zero_point_at(ctx, p->codings[i].zero_point));
    }
    FOR_ROWS (c, &p->walk, ctx, item, 3)
        for (int64_t i = 0; i < c.cols; i += VBYTES) {
            const char *x = c.at[1] + i, *y = c.at[2] + i;
            vu8 last[2];
            if (c.cols - i < VBYTES) {
                last[0] = vu8_load_upto(x, c.cols - i);
                last[1] = vu8_load_upto(y, c.cols - i);
                x = (const char *)&last[0];
                y = (const char *)&last[1];
            }
            vu8_store_upto(c.at[0] + i, combine_codes(type, how, &codings, x, y), c.cols - i);
        }
}

KERNEL(binary_codes, binary_codes_params)
{
#define CASE(how)                                                                                  \
    case how:                                                                                      \
        if (byte_is_signed(p->walk.operands[0].type))                                              \
            combine_rows(TYPE_S8, how, p, ctx, item);                                              \
        else                                                                                       \
            combine_rows(TYPE_U8, how, p, ctx, item);                                              \
        break
    switch (p->algorithm) {
        CASE(BINARY_ADD);
        CASE(BINARY_MUL);
    default: __builtin_trap();
    }
}
