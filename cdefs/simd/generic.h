/* Portable C, in 128-bit vectors. The comments here are the contract of every instruction set. */
#pragma once

#define VLEN 4
#define TILE_M 4
#define TILE_V 2
/* The type in which vs32_dot wants its source: u8 or s8, four to a lane against s8 weights; or
 * none, for both sides widened to s16, two to a lane. */
#define INT8_SOURCE TYPE_NONE
#include "types.h"

#define FOR_LANES UNROLLED_FOR (int i = 0; i < VLEN; i++)

INLINE vf32 vf32_splat(float x)
{
    return (vf32){x, x, x, x};
}

/* a * b + c, fused where the hardware does that. */
INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    return a * b + c;
}

INLINE vf32 vf32_select(vs32 mask, vf32 yes, vf32 no)
{
    return (vf32)((mask & (vs32)yes) | (~mask & (vs32)no));
}

/* A NaN in b comes through. A NaN in a alone may or may not. */
INLINE vf32 vf32_max(vf32 a, vf32 b)
{
    return vf32_select(a > b, a, b);
}

INLINE vf32 vf32_min(vf32 a, vf32 b)
{
    return vf32_select(a < b, a, b);
}

INLINE vf32 vf32_sqrt(vf32 x)
{
    FOR_LANES x[i] = sqrtf(x[i]);
    return x;
}

/* To the nearest integer, ties to even. */
INLINE vf32 vf32_round(vf32 x)
{
    vs32 sign = (vs32)x & INT32_MIN;
    vf32 size = (vf32)((vs32)x ^ sign);
    return (vf32)((vs32)vf32_select(size < 0x1p23f, size + 0x1p23f - 0x1p23f, size) | sign);
}

/* The same, for values that fit. Other lanes get any value. */
INLINE vs32 vf32_round_to_s32(vf32 x)
{
    vs32 fits = (x >= -0x1p31f) & (x < 0x1p31f);
    return __builtin_convertvector((vf32)((vs32)vf32_round(x) & fits), vs32);
}

INLINE float vf32_sum(vf32 x)
{
    return (x[0] + x[2]) + (x[1] + x[3]);
}

/* The largest lane; any lane if one is NaN. */
INLINE float vf32_largest(vf32 x)
{
    float largest = x[0];
    FOR_LANES largest = x[i] > largest ? x[i] : largest;
    return largest;
}

/* Whether any lane of a mask is set. */
INLINE int vs32_any(vs32 mask)
{
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
}

/* Lane i is x[index[i]], for indices below VLEN. */
INLINE vf32 vf32_permute(vf32 x, vs32 index)
{
    return (vf32){x[index[0]], x[index[1]], x[index[2]], x[index[3]]};
}

INLINE void vf32_transpose(vf32 rows[VLEN])
{
    vf32 a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    FOR_LANES rows[i] = (vf32){a[i], b[i], c[i], d[i]};
}

/* The first n elements, for n from 0 to VLEN. A load zeroes the other lanes. */
INLINE vf32 vf32_load_first(const f32 *p, int n)
{
    vf32 x = {0};
    FOR_LANES if (i < n) x[i] = p[i];
    return x;
}

INLINE void vf32_store_first(f32 *p, vf32 x, int n)
{
    FOR_LANES if (i < n) p[i] = x[i];
}

/* VLEN narrow elements, widened. */
INLINE vs32 vs32_load_u8(const u8 *p)
{
    return (vs32){p[0], p[1], p[2], p[3]};
}

INLINE vs32 vs32_load_s8(const s8 *p)
{
    return (vs32){p[0], p[1], p[2], p[3]};
}

INLINE vs32 vs32_load_u16(const u16 *p)
{
    return (vs32){p[0], p[1], p[2], p[3]};
}

INLINE vf32 vf32_load_f16(const u16 *p)
{
    return (vf32){f16_to_float(p[0]), f16_to_float(p[1]), f16_to_float(p[2]), f16_to_float(p[3])};
}

/* VLEN lanes that already fit the narrow type. */
INLINE void vs32_store_u8(u8 *p, vs32 x)
{
    FOR_LANES p[i] = (u8)x[i];
}

INLINE void vs32_store_s8(s8 *p, vs32 x)
{
    FOR_LANES p[i] = (s8)x[i];
}

INLINE void vs32_store_u16(u16 *p, vs32 x)
{
    FOR_LANES p[i] = (uint16_t)x[i];
}

INLINE void vf32_store_f16(u16 *p, vf32 x)
{
    FOR_LANES p[i] = f16_from_float(x[i]);
}

INLINE vu8 vu8_max(vu8 a, vu8 b)
{
    return b ^ ((a ^ b) & (vu8)(a > b));
}

/* The upper half of each 32-bit product. */
INLINE vu16 vu16_multiply_high(vu16 a, vu16 b)
{
    vu32 low = ((vu32)a & 0xffff) * ((vu32)b & 0xffff), high = ((vu32)a >> 16) * ((vu32)b >> 16);
    return (vu16)(low >> 16 | (high & 0xffff0000));
}

/* Each segment has an address of its own. */
INLINE vu8 vu8_load_segments(const char *const p[SEGMENTS])
{
    return (vu8)vs32_load(p[0]);
}

INLINE void vu8_store_segments(char *const p[SEGMENTS], vu8 x)
{
    vs32_store(p[0], (vs32)x);
}

/* Within each segment, alternates the elements of a and b from the lower or the upper half.
 * Elements have 1, 2, 4 or 8 bytes. */
INLINE vu8 vu8_zip(vu8 a, vu8 b, int size, int upper)
{
#define ZIPPED(i) ((i) / size % 2 ? b : a)[8 * upper + (i) / (2 * size) * size + (i) % size]
#define ZIPPED_4(i) ZIPPED(i), ZIPPED(i + 1), ZIPPED(i + 2), ZIPPED(i + 3)
    return (vu8){ZIPPED_4(0), ZIPPED_4(4), ZIPPED_4(8), ZIPPED_4(12)};
}

/* Within each segment, byte i is x[index[i]] for an index below 16, and zero for 0x80. */
INLINE vu8 vu8_shuffle(vu8 x, const char index[16])
{
    vu8 picks = (vu8)vs32_load(index), y;
    UNROLLED_FOR (int i = 0; i < 16; i++)
        y[i] = x[picks[i] & 15];
    return y & (vu8)(picks < 16);
}

/* Four vectors of values that already fit s8, or else u8, as bytes in the same order. */
INLINE vu8 vu8_narrow(const vs32 x[4], __attribute__((unused)) int is_signed)
{
    vu8 y;
    UNROLLED_FOR (int i = 0; i < 16; i++)
        y[i] = (u8)x[i / 4][i % 4];
    return y;
}

/* Adds the two products of each lane's s16 halves. Sums wrap and never saturate. */
INLINE vs32 vs32_dot_s16(vs32 sum, vs32 a, vs32 b)
{
    vs32 low = ((vs32)((vu32)a << 16) >> 16) * ((vs32)((vu32)b << 16) >> 16);
    return (vs32)((vu32)sum + (vu32)low + (vu32)((a >> 16) * (b >> 16)));
}

/* The same, on the lanes that INT8_SOURCE describes. */
#define vs32_dot vs32_dot_s16

/* An instruction set may also define vs16_dot_bytes(a, b), as a function and a macro. It adds each
 * two neighbouring products of a's u8 and b's s8, for sums that fit s16. */
