/* The vector vocabulary that kernels are written in. The types take C's operators, and a
 * comparison gives a vs32 mask. The header of the instruction set being built supplies the rest,
 * and generic.h states each function's contract. */
#pragma once
#include "kernel.h"

#include ISA_HEADER

#define ISA_SHAPE {VLEN, TILE_M, TILE_V, INT8_SOURCE}

INLINE vs32 vs32_select(vs32 mask, vs32 yes, vs32 no)
{
    return (mask & yes) | (~mask & no);
}

INLINE vf32 vf32_abs(vf32 x)
{
    return (vf32)((vs32)x & INT32_MAX);
}

INLINE vf32 vf32_from_s32(vs32 x)
{
    return __builtin_convertvector(x, vf32);
}

/* Toward zero. NaN and what does not fit give INT32_MIN. */
INLINE vs32 vf32_truncate_to_s32(vf32 x)
{
    return __builtin_convertvector(vf32_select(vf32_abs(x) < 0x1p31f, x, vf32_splat(-0x1p31f)),
                                   vs32);
}

/* The size of `size`, whose sign bit is clear, with the sign of x. */
INLINE vf32 vf32_with_sign(vf32 size, vf32 x)
{
    return (vf32)((vs32)size | ((vs32)x & INT32_MIN));
}

/* 1 where the mask is set, and 0 elsewhere. */
INLINE vf32 vf32_from_mask(vs32 mask)
{
    return (vf32)(mask & (vs32)vf32_splat(1));
}

INLINE vf32 vf32_floor(vf32 x)
{
    vf32 nearest = vf32_round(x);
    return nearest - vf32_from_mask(nearest > x);
}

/* Lanes 0, 1, 2... */
INLINE vs32 vs32_iota(void)
{
    static const int32_t lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vs32_load(lanes);
}

/* These two pass on a NaN from either side. */
INLINE vf32 vf32_max_nan(vf32 a, vf32 b)
{
    return (vf32)((vs32)vf32_max(a, b) | (a != a));
}

INLINE vf32 vf32_min_nan(vf32 a, vf32 b)
{
    return (vf32)((vs32)vf32_min(a, b) | (a != a));
}

/* Keeps NaN. */
INLINE vf32 vf32_clamp(vf32 x, vf32 low, vf32 high)
{
    return vf32_min(high, vf32_max(low, x));
}

INLINE vf32 vf32_nan_to_zero(vf32 x)
{
    return (vf32)((vs32)x & (x == x));
}

/* The first min(n, VLEN) elements, for n of at least 1. Nothing beyond them is touched. */
INLINE vf32 vf32_load_upto(const f32 *p, int64_t n)
{
    return n >= VLEN ? vf32_load(p) : vf32_load_first(p, (int)n);
}

INLINE void vf32_store_upto(f32 *p, vf32 x, int64_t n)
{
    if (n >= VLEN)
        vf32_store(p, x);
    else
        vf32_store_first(p, x, (int)n);
}

INLINE vu8 vu8_load_upto(const void *p, int64_t n)
{
    if (n >= VBYTES)
        return (vu8)vs32_load(p);
    vu8 padded = {0};
    copy_short(&padded, p, n);
    return padded;
}

INLINE void vu8_store_upto(void *p, vu8 x, int64_t n)
{
    if (n >= VBYTES)
        vs32_store(p, (vs32)x);
    else
        copy_short(p, &x, n);
}

/* 2 * VLEN elements of u8 or s8, widened. An instruction set may have a faster one. */
#ifndef vs16_load_bytes
INLINE vs16 vs16_load_bytes(enum data_type type, const void *p)
{
    typedef uint8_t unsigned_half __attribute__((vector_size(2 * VLEN), aligned(1)));
    typedef int8_t signed_half __attribute__((vector_size(2 * VLEN), aligned(1)));
    return byte_is_signed(type) ? __builtin_convertvector(*(const signed_half *)p, vs16)
                                : __builtin_convertvector(*(const unsigned_half *)p, vs16);
}
#endif

/* bf16 bits in the low half of each lane. */
INLINE vs32 vf32_to_bf16(vf32 x)
{
    vu32 bits = (vu32)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (vs32)((vu32)vs32_select(x != x, (vs32)(bits | 0x400000), (vs32)rounded) >> 16);
}

/* VLEN elements of any type but s64, as floats. A constant `type` leaves no branch. */
INLINE vf32 vf32_load_as(enum data_type type, const void *p)
{
    switch (type) {
    case TYPE_F32: return vf32_load(p);
    case TYPE_BF16: return (vf32)((vu32)vs32_load_u16(p) << 16);
    case TYPE_F16: return vf32_load_f16(p);
    case TYPE_S32: return vf32_from_s32(vs32_load(p));
    case TYPE_S8: return vf32_from_s32(vs32_load_s8(p));
    case TYPE_U8: return vf32_from_s32(vs32_load_u8(p));
    case TYPE_BOOL: return vf32_from_mask(vs32_load_u8(p) != 0);
    default: unknown_type();
    }
}

/* Rounds as store_scalar does. */
INLINE void vf32_store_as(enum data_type type, void *p, vf32 x)
{
    switch (type) {
    case TYPE_F32: vf32_store(p, x); break;
    case TYPE_BF16: vs32_store_u16(p, vf32_to_bf16(x)); break;
    case TYPE_F16: vf32_store_f16(p, x); break;
    case TYPE_S32: {
        vs32 too_large = x >= 0x1p31f;
        x = vf32_clamp(vf32_nan_to_zero(x), vf32_splat(-0x1p31f), vf32_splat(0x1.fffffep30f));
        vs32_store(p, vf32_round_to_s32(x) | (too_large & INT32_MAX));
        break;
    }
    case TYPE_S8:
        x = vf32_clamp(vf32_nan_to_zero(x), vf32_splat(-128), vf32_splat(127));
        vs32_store_s8(p, vf32_round_to_s32(x));
        break;
    case TYPE_U8:
        x = vf32_clamp(vf32_nan_to_zero(x), vf32_splat(0), vf32_splat(255));
        vs32_store_u8(p, vf32_round_to_s32(x));
        break;
    case TYPE_BOOL: vs32_store_u8(p, (x != 0) & 1); break;
    default: unknown_type();
    }
}

INLINE vf32 vf32_load_as_upto(enum data_type type, const void *p, int64_t n)
{
    if (n >= VLEN)
        return vf32_load_as(type, p);
    if (type == TYPE_F32)
        return vf32_load_first(p, (int)n);
    vf32 padded = {0};
    copy_short(&padded, p, n * type_size(type));
    return vf32_load_as(type, &padded);
}

INLINE void vf32_store_as_upto(enum data_type type, void *p, vf32 x, int64_t n)
{
    if (n >= VLEN) {
        vf32_store_as(type, p, x);
    } else if (type == TYPE_F32) {
        vf32_store_first(p, x, (int)n);
    } else {
        vf32 padded = {0};
        vf32_store_as(type, &padded, x);
        copy_short(p, &padded, n * type_size(type));
    }
}
