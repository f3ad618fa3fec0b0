/* Vectors of integers. A `vu8` stands for lanes of any `type`: s8, u8, s32 or s64. That must be a
 * constant, which leaves no branch. */
#pragma once
#include "simd.h"

#if defined(__AVX2__) && VLEN == 8
#define vs32_max(a, b) ((vs32)_mm256_max_epi32((__m256i)(a), (__m256i)(b)))
#define vs32_min(a, b) ((vs32)_mm256_min_epi32((__m256i)(a), (__m256i)(b)))
#define vs32_bits(mask) ((unsigned)_mm256_movemask_ps((vf32)(mask)))
#define vu8_sum_eights(x) ((vu64)_mm256_sad_epu8((__m256i)(x), _mm256_setzero_si256()))
#elif defined(__AVX512F__)
#define vs32_max(a, b) ((vs32)_mm512_max_epi32((__m512i)(a), (__m512i)(b)))
#define vs32_min(a, b) ((vs32)_mm512_min_epi32((__m512i)(a), (__m512i)(b)))
#define vs64_max(a, b) ((vs64)_mm512_max_epi64((__m512i)(a), (__m512i)(b)))
#define vs64_min(a, b) ((vs64)_mm512_min_epi64((__m512i)(a), (__m512i)(b)))
#define vs32_bits(mask) ((unsigned)_mm512_movepi32_mask((__m512i)(mask)))
#define vu8_sum_eights(x) ((vu64)_mm512_sad_epu8((__m512i)(x), _mm512_setzero_si512()))
#else
INLINE vs32 vs32_max(vs32 a, vs32 b)
{
    return vs32_select(a > b, a, b);
}

INLINE vs32 vs32_min(vs32 a, vs32 b)
{
    return vs32_select(a > b, b, a);
}

/* Bit i is set if lane i of the mask is. */
INLINE unsigned vs32_bits(vs32 mask)
{
    vs32 bits = mask & (vs32_splat(1) << vs32_iota());
    UNROLLED_FOR (int step = VLEN / 2; step; step /= 2)
        bits |= (vs32)vf32_permute((vf32)bits, vs32_iota() ^ step);
    return (unsigned)bits[0];
}

/* The sum of the bytes in each 64-bit lane. */
INLINE vu64 vu8_sum_eights(vu8 x)
{
    vu16 pairs = ((vu16)x & 0xff) + ((vu16)x >> 8);
    vu32 fours = ((vu32)pairs & 0xffff) + ((vu32)pairs >> 16);
    return ((vu64)fours & 0xffffffff) + ((vu64)fours >> 32);
}
#endif

#ifndef vs64_max
INLINE vs64 vs64_max(vs64 a, vs64 b)
{
    return b ^ ((a > b) & (a ^ b));
}

INLINE vs64 vs64_min(vs64 a, vs64 b)
{
    return a ^ ((a > b) & (a ^ b));
}
#endif

/* The lower or the upper halves of VLEN s64. */
INLINE vs32 vs32_load_halves(const void *p, int upper)
{
#if defined(__AVX2__) && VLEN == 8
    vf32 a = vf32_load(p), b = vf32_load((const f32 *)p + VLEN);
    vf32 mixed = upper ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_shuffle_ps(a, b, 0x88);
    return (vs32)_mm256_permute4x64_epi64((__m256i)mixed, 0xd8);
#elif defined(__AVX512F__)
    return (vs32)_mm512_permutex2var_ps(vf32_load(p), (__m512i)(2 * vs32_iota() + upper),
                                        vf32_load((const f32 *)p + VLEN));
#else
    return __builtin_convertvector(*(const wide_u64 *)p >> 32 * upper, vs32);
#endif
}

INLINE void vs32_store_s64(void *p, vs32 x)
{
#if defined(__AVX512F__)
    vs32_store(p, (vs32)_mm512_cvtepi32_epi64(_mm512_castsi512_si256((__m512i)x)));
    vs32_store((char *)p + VBYTES,
               (vs32)_mm512_cvtepi32_epi64(_mm512_extracti64x4_epi64((__m512i)x, 1)));
#elif defined(__AVX2__) && VLEN == 8
    vs32_store(p, (vs32)_mm256_cvtepi32_epi64(_mm256_castsi256_si128((__m256i)x)));
    vs32_store((char *)p + VBYTES,
               (vs32)_mm256_cvtepi32_epi64(_mm256_extracti128_si256((__m256i)x, 1)));
#else
    *(wide_s64 *)p = __builtin_convertvector(x, wide_s64);
#endif
}

/* The result of `x op y` in the type's own lanes, or in unsigned ones, where arithmetic wraps. */
#define IN_LANES(type, x, op, y)                                                                   \
    switch (type) {                                                                                \
    case TYPE_S8: return (vu8)((vs8)(x)op(vs8)(y));                                                \
    case TYPE_U8: return (vu8)((x)op(y));                                                          \
    case TYPE_S32: return (vu8)((vs32)(x)op(vs32)(y));                                             \
    case TYPE_S64: return (vu8)((vs64)(x)op(vs64)(y));                                             \
    default: unknown_type();                                                                       \
    }
#define IN_UNSIGNED_LANES(type, x, op, y)                                                          \
    switch (type_size(type)) {                                                                     \
    case 1: return (x)op(y);                                                                       \
    case 4: return (vu8)((vu32)(x)op(vu32)(y));                                                    \
    case 8: return (vu8)((vu64)(x)op(vu64)(y));                                                    \
    default: unknown_type();                                                                       \
    }

/* The low `size` bytes of x, in every lane of that size. */
INLINE vu8 lanes_splat(int64_t size, int64_t x)
{
    switch (size) {
    case 1: return (vu8){0} + (uint8_t)x;
    case 2: return (vu8)((vu16){0} + (uint16_t)x);
    case 4: return (vu8)vs32_splat((int32_t)x);
    case 8: return (vu8)((vs64){0} + x);
    default: unknown_type();
    }
}

INLINE vu8 lanes_select(vu8 mask, vu8 yes, vu8 no)
{
    return no ^ (mask & (yes ^ no));
}

INLINE vu8 lanes_add(enum data_type type, vu8 x, vu8 y){IN_UNSIGNED_LANES(type, x, +, y)}

INLINE vu8 lanes_subtract(enum data_type type, vu8 x, vu8 y){IN_UNSIGNED_LANES(type, x, -, y)}

INLINE vu8 lanes_multiply(enum data_type type, vu8 x, vu8 y)
{
    if (type_size(type) == 1) /* x86 has no such instruction, and gcc's stand-in is slow */
        return (vu8)(((vu16)x * (vu16)y & 0xff) | ((vu16)x & 0xff00) * ((vu16)y >> 8));
    IN_UNSIGNED_LANES(type, x, *, y)
}

/* Drops the lowest bit, and clears the highest. */
INLINE vu8 lanes_halve(enum data_type type, vu8 x)
{
    vu8 lowest_bits = lanes_splat(type_size(type), 1);
    return (vu8)((vu64)(x & ~lowest_bits) >> 1);
}

/* These three give masks. */
INLINE vu8 lanes_greater(enum data_type type, vu8 x, vu8 y){IN_LANES(type, x, >, y)}

INLINE vu8 lanes_equal(enum data_type type, vu8 x, vu8 y){IN_LANES(type, x, ==, y)}

INLINE vu8 lanes_negative(enum data_type type, vu8 x)
{
    return lanes_greater(type, (vu8){0}, x);
}

INLINE vu8 lanes_max(enum data_type type, vu8 x, vu8 y)
{
    switch (type) {
    case TYPE_U8: return vu8_max(x, y);
    case TYPE_S8: return vu8_max(x ^ 0x80, y ^ 0x80) ^ 0x80;
    case TYPE_S32: return (vu8)vs32_max((vs32)x, (vs32)y);
    default: return (vu8)vs64_max((vs64)x, (vs64)y);
    }
}

INLINE vu8 lanes_min(enum data_type type, vu8 x, vu8 y)
{
    switch (type) {
    case TYPE_U8: return ~vu8_max(~x, ~y);
    case TYPE_S8: return vu8_max(x ^ 0x7f, y ^ 0x7f) ^ 0x7f;
    case TYPE_S32: return (vu8)vs32_min((vs32)x, (vs32)y);
    default: return (vu8)vs64_min((vs64)x, (vs64)y);
    }
}

/* Lane i is x's lane i ^ step, for lanes of `size` bytes. */
INLINE vu8 lanes_exchange(int64_t size, vu8 x, int step)
{
    switch (size * step) {
    case 1: return (vu8)((vu16)x << 8 | (vu16)x >> 8);
    case 2: return (vu8)((vu32)x << 16 | (vu32)x >> 16);
    default: return (vu8)vf32_permute((vf32)x, vs32_iota() ^ (int)(size * step / 4));
    }
}

/* VLEN integers of any type. An s64 saturates, unless it `wraps`. */
INLINE vs32 vs32_load_as(enum data_type type, const void *p, int wraps)
{
    switch (type) {
    case TYPE_S32: return vs32_load(p);
    case TYPE_S8: return vs32_load_s8(p);
    case TYPE_U8: return vs32_load_u8(p);
    case TYPE_BOOL: return (vs32_load_u8(p) != 0) & 1;
    case TYPE_S64: {
        vs32 low = vs32_load_halves(p, 0), high = vs32_load_halves(p, 1);
        return wraps ? low : vs32_select(high == low >> 31, low, (high >> 31) ^ INT32_MAX);
    }
    default: unknown_type();
    }
}

/* Lanes that fit a type of one byte. They saturate, unless they wrap. */
INLINE vs32 vs32_fit_byte(enum data_type type, vs32 x, int wraps)
{
    int32_t low = (int32_t)type_lowest(type), high = (int32_t)type_highest(type);
    if (type == TYPE_BOOL)
        return (x != 0) & 1;
    if (wraps)
        return byte_is_signed(type) ? (vs32)((vu32)x << 24) >> 24 : x & 255;
    return vs32_max(vs32_min(x, vs32_splat(high)), vs32_splat(low));
}

/* Stores to any integer type, as store_integer does. */
INLINE void vs32_store_as(enum data_type type, void *p, vs32 x, int wraps)
{
    switch (type) {
    case TYPE_S32: vs32_store(p, x); break;
    case TYPE_S8: vs32_store_s8(p, vs32_fit_byte(type, x, wraps)); break;
    case TYPE_U8:
    case TYPE_BOOL: vs32_store_u8(p, vs32_fit_byte(type, x, wraps)); break;
    case TYPE_S64: vs32_store_s64(p, x); break;
    default: unknown_type();
    }
}

/* Bit i is set unless lane i is zero. */
#ifdef __AVX512F__
#define vf32_nonzero_bits(x) ((unsigned)_mm512_cmp_ps_mask(x, _mm512_setzero_ps(), _CMP_NEQ_UQ))
#else
#define vf32_nonzero_bits(x) vs32_bits((x) != 0)
#endif
