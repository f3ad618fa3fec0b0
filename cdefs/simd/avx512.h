/* AVX-512 F, BW, DQ and VL: 32 registers of 16 floats. generic.h has the contracts. */
#pragma once
#include <immintrin.h>

#define VLEN 16
#define TILE_M 6
#define TILE_V 4
#ifndef INT8_SOURCE
#define INT8_SOURCE TYPE_NONE
#define vs32_dot vs32_dot_s16
#endif
#include "types.h"

INLINE vf32 vf32_splat(float x)
{
    return _mm512_set1_ps(x);
}

INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vf32 vf32_select(vs32 mask, vf32 yes, vf32 no)
{
    return (vf32)((mask & (vs32)yes) | (~mask & (vs32)no));
}

INLINE vf32 vf32_max(vf32 a, vf32 b)
{
    return _mm512_max_ps(a, b);
}

INLINE vf32 vf32_min(vf32 a, vf32 b)
{
    return _mm512_min_ps(a, b);
}

INLINE vf32 vf32_sqrt(vf32 x)
{
    return _mm512_sqrt_ps(x);
}

INLINE vf32 vf32_round(vf32 x)
{
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE vs32 vf32_round_to_s32(vf32 x)
{
    return (vs32)_mm512_cvtps_epi32(x);
}

INLINE float vf32_sum(vf32 x)
{
    return _mm512_reduce_add_ps(x);
}

INLINE float vf32_largest(vf32 x)
{
    return _mm512_reduce_max_ps(x);
}

INLINE int vs32_any(vs32 mask)
{
    return _mm512_movepi32_mask((__m512i)mask) != 0;
}

INLINE vf32 vf32_permute(vf32 x, vs32 index)
{
    return _mm512_permutexvar_ps((__m512i)index, x);
}

INLINE void vf32_transpose(vf32 rows[VLEN])
{
    vf32 quads[16];
    UNROLLED_FOR (int i = 0; i < 16; i += 4) {
        vf32 a = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        vf32 b = _mm512_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vf32 c = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
        vf32 d = _mm512_unpackhi_ps(rows[i + 2], rows[i + 3]);
        quads[i] = _mm512_shuffle_ps(a, b, 0x44);
        quads[i + 1] = _mm512_shuffle_ps(a, b, 0xee);
        quads[i + 2] = _mm512_shuffle_ps(c, d, 0x44);
        quads[i + 3] = _mm512_shuffle_ps(c, d, 0xee);
    }
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        vf32 a = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x88);
        vf32 b = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x88);
        vf32 c = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xdd);
        vf32 d = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xdd);
        rows[i] = _mm512_shuffle_f32x4(a, b, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(c, d, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(a, b, 0xdd);
        rows[i + 12] = _mm512_shuffle_f32x4(c, d, 0xdd);
    }
}

INLINE vf32 vf32_load_first(const f32 *p, int n)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1u << n) - 1), p);
}

INLINE void vf32_store_first(f32 *p, vf32 x, int n)
{
    _mm512_mask_storeu_ps(p, (__mmask16)((1u << n) - 1), x);
}

INLINE vs32 vs32_load_u8(const u8 *p)
{
    return (vs32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)p));
}

INLINE vs32 vs32_load_s8(const s8 *p)
{
    return (vs32)_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)p));
}

#define vs16_load_bytes vs16_load_bytes
INLINE vs16 vs16_load_bytes(enum data_type type, const void *p)
{
    __m256i bytes = _mm256_loadu_si256(p);
    return (vs16)(byte_is_signed(type) ? _mm512_cvtepi8_epi16(bytes) : _mm512_cvtepu8_epi16(bytes));
}

INLINE vs32 vs32_load_u16(const u16 *p)
{
    return (vs32)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)p));
}

INLINE vf32 vf32_load_f16(const u16 *p)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)p));
}

INLINE void vs32_store_u8(u8 *p, vs32 x)
{
    _mm_storeu_si128((void *)p, _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE void vs32_store_s8(s8 *p, vs32 x)
{
    vs32_store_u8((u8 *)p, x);
}

INLINE void vs32_store_u16(u16 *p, vs32 x)
{
    _mm256_storeu_si256((void *)p, _mm512_cvtepi32_epi16((__m512i)x));
}

INLINE void vf32_store_f16(u16 *p, vf32 x)
{
    _mm256_storeu_si256((void *)p, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vu8 vu8_max(vu8 a, vu8 b)
{
    return (vu8)_mm512_max_epu8((__m512i)a, (__m512i)b);
}

INLINE vu16 vu16_multiply_high(vu16 a, vu16 b)
{
    return (vu16)_mm512_mulhi_epu16((__m512i)a, (__m512i)b);
}

INLINE vu8 vu8_load_segments(const char *const p[SEGMENTS])
{
    __m512i x = _mm512_castsi128_si512(_mm_loadu_si128((const void *)p[0]));
    x = _mm512_inserti32x4(x, _mm_loadu_si128((const void *)p[1]), 1);
    x = _mm512_inserti32x4(x, _mm_loadu_si128((const void *)p[2]), 2);
    return (vu8)_mm512_inserti32x4(x, _mm_loadu_si128((const void *)p[3]), 3);
}

INLINE void vu8_store_segments(char *const p[SEGMENTS], vu8 x)
{
    _mm_storeu_si128((void *)p[0], _mm512_castsi512_si128((__m512i)x));
    _mm_storeu_si128((void *)p[1], _mm512_extracti32x4_epi32((__m512i)x, 1));
    _mm_storeu_si128((void *)p[2], _mm512_extracti32x4_epi32((__m512i)x, 2));
    _mm_storeu_si128((void *)p[3], _mm512_extracti32x4_epi32((__m512i)x, 3));
}

INLINE vu8 vu8_zip(vu8 a, vu8 b, int size, int upper)
{
    __m512i x = (__m512i)a, y = (__m512i)b;
    switch (size) {
    case 1: return (vu8)(upper ? _mm512_unpackhi_epi8(x, y) : _mm512_unpacklo_epi8(x, y));
    case 2: return (vu8)(upper ? _mm512_unpackhi_epi16(x, y) : _mm512_unpacklo_epi16(x, y));
    case 4: return (vu8)(upper ? _mm512_unpackhi_epi32(x, y) : _mm512_unpacklo_epi32(x, y));
    default: return (vu8)(upper ? _mm512_unpackhi_epi64(x, y) : _mm512_unpacklo_epi64(x, y));
    }
}

INLINE vu8 vu8_shuffle(vu8 x, const char index[16])
{
    __m512i each = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)index));
    return (vu8)_mm512_shuffle_epi8((__m512i)x, each);
}

INLINE vu8 vu8_narrow(const vs32 x[4], int is_signed)
{
    __m512i a = _mm512_packs_epi32((__m512i)x[0], (__m512i)x[1]);
    __m512i b = _mm512_packs_epi32((__m512i)x[2], (__m512i)x[3]);
    __m512i bytes = is_signed ? _mm512_packs_epi16(a, b) : _mm512_packus_epi16(a, b);
    vs32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vu8)vf32_permute((vf32)bytes, order);
}

#define vs16_dot_bytes vs16_dot_bytes
INLINE vs16 vs16_dot_bytes(vu8 a, vu8 b)
{
    return (vs16)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
}

INLINE vs32 vs32_dot_s16(vs32 sum, vs32 a, vs32 b)
{
    return (vs32)((vu32)sum + (vu32)_mm512_madd_epi16((__m512i)a, (__m512i)b));
}
