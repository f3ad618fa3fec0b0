/* AVX2 with FMA and F16C: 16 registers of 8 floats. generic.h has the contracts. */
#pragma once
#include <immintrin.h>

#define VLEN 8
#define TILE_M 6
#define TILE_V 2
#ifndef INT8_SOURCE
#define INT8_SOURCE TYPE_NONE
#define vs32_dot vs32_dot_s16
#endif
#include "types.h"

INLINE vf32 vf32_splat(float x)
{
    return _mm256_set1_ps(x);
}

INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vf32 vf32_select(vs32 mask, vf32 yes, vf32 no)
{
    return _mm256_blendv_ps(no, yes, (vf32)mask);
}

INLINE vf32 vf32_max(vf32 a, vf32 b)
{
    return _mm256_max_ps(a, b);
}

INLINE vf32 vf32_min(vf32 a, vf32 b)
{
    return _mm256_min_ps(a, b);
}

INLINE vf32 vf32_sqrt(vf32 x)
{
    return _mm256_sqrt_ps(x);
}

INLINE vf32 vf32_round(vf32 x)
{
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE vs32 vf32_round_to_s32(vf32 x)
{
    return (vs32)_mm256_cvtps_epi32(x);
}

INLINE float vf32_sum(vf32 x)
{
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

INLINE float vf32_largest(vf32 x)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

INLINE int vs32_any(vs32 mask)
{
    return _mm256_movemask_ps((vf32)mask) != 0;
}

INLINE vf32 vf32_permute(vf32 x, vs32 index)
{
    return _mm256_permutevar8x32_ps(x, (__m256i)index);
}

INLINE void vf32_transpose(vf32 rows[VLEN])
{
    vf32 quads[8];
    UNROLLED_FOR (int i = 0; i < 8; i += 4) {
        vf32 a = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        vf32 b = _mm256_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vf32 c = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
        vf32 d = _mm256_unpackhi_ps(rows[i + 2], rows[i + 3]);
        quads[i] = _mm256_shuffle_ps(a, b, 0x44);
        quads[i + 1] = _mm256_shuffle_ps(a, b, 0xee);
        quads[i + 2] = _mm256_shuffle_ps(c, d, 0x44);
        quads[i + 3] = _mm256_shuffle_ps(c, d, 0xee);
    }
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

INLINE vf32 vf32_load_first(const f32 *p, int n)
{
    return _mm256_maskload_ps((const void *)p, (__m256i)((vs32){0, 1, 2, 3, 4, 5, 6, 7} < n));
}

/* A masked store takes over ten cycles on AMD, so this stores 4, 2 and 1 lanes as needed. */
INLINE void vf32_store_first(f32 *p, vf32 x, int n)
{
    __m128 part = _mm256_castps256_ps128(x);
    if (n & 8)
        vf32_store(p, x);
    if (n & 4) {
        _mm_storeu_ps((void *)p, part);
        part = _mm256_extractf128_ps(x, 1);
    }
    if (n & 2) {
        _mm_storeu_si64(p + (n & 4), _mm_castps_si128(part));
        part = _mm_movehl_ps(part, part);
    }
    if (n & 1)
        p[n - 1] = _mm_cvtss_f32(part);
}

INLINE vs32 vs32_load_u8(const u8 *p)
{
    return (vs32)_mm256_cvtepu8_epi32(_mm_loadu_si64(p));
}

INLINE vs32 vs32_load_s8(const s8 *p)
{
    return (vs32)_mm256_cvtepi8_epi32(_mm_loadu_si64(p));
}

#define vs16_load_bytes vs16_load_bytes
INLINE vs16 vs16_load_bytes(enum data_type type, const void *p)
{
    __m128i bytes = _mm_loadu_si128(p);
    return (vs16)(byte_is_signed(type) ? _mm256_cvtepi8_epi16(bytes) : _mm256_cvtepu8_epi16(bytes));
}

INLINE vs32 vs32_load_u16(const u16 *p)
{
    return (vs32)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)p));
}

INLINE vf32 vf32_load_f16(const u16 *p)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)p));
}

INLINE __m128i pack_to_s16(vs32 x)
{
    return _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x),
                           _mm256_extracti128_si256((__m256i)x, 1));
}

INLINE void vs32_store_u8(u8 *p, vs32 x)
{
    _mm_storeu_si64(p, _mm_packus_epi16(pack_to_s16(x), pack_to_s16(x)));
}

INLINE void vs32_store_s8(s8 *p, vs32 x)
{
    _mm_storeu_si64(p, _mm_packs_epi16(pack_to_s16(x), pack_to_s16(x)));
}

INLINE void vs32_store_u16(u16 *p, vs32 x)
{
    _mm_storeu_si128((void *)p, _mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                                                 _mm256_extracti128_si256((__m256i)x, 1)));
}

INLINE void vf32_store_f16(u16 *p, vf32 x)
{
    _mm_storeu_si128((void *)p, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vu8 vu8_max(vu8 a, vu8 b)
{
    return (vu8)_mm256_max_epu8((__m256i)a, (__m256i)b);
}

INLINE vu16 vu16_multiply_high(vu16 a, vu16 b)
{
    return (vu16)_mm256_mulhi_epu16((__m256i)a, (__m256i)b);
}

INLINE vu8 vu8_load_segments(const char *const p[SEGMENTS])
{
    return (vu8)_mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const void *)p[0])),
                                        _mm_loadu_si128((const void *)p[1]), 1);
}

INLINE void vu8_store_segments(char *const p[SEGMENTS], vu8 x)
{
    _mm_storeu_si128((void *)p[0], _mm256_castsi256_si128((__m256i)x));
    _mm_storeu_si128((void *)p[1], _mm256_extracti128_si256((__m256i)x, 1));
}

INLINE vu8 vu8_zip(vu8 a, vu8 b, int size, int upper)
{
    __m256i x = (__m256i)a, y = (__m256i)b;
    switch (size) {
    case 1: return (vu8)(upper ? _mm256_unpackhi_epi8(x, y) : _mm256_unpacklo_epi8(x, y));
    case 2: return (vu8)(upper ? _mm256_unpackhi_epi16(x, y) : _mm256_unpacklo_epi16(x, y));
    case 4: return (vu8)(upper ? _mm256_unpackhi_epi32(x, y) : _mm256_unpacklo_epi32(x, y));
    default: return (vu8)(upper ? _mm256_unpackhi_epi64(x, y) : _mm256_unpacklo_epi64(x, y));
    }
}

INLINE vu8 vu8_shuffle(vu8 x, const char index[16])
{
    __m256i each = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)index));
    return (vu8)_mm256_shuffle_epi8((__m256i)x, each);
}

INLINE vu8 vu8_narrow(const vs32 x[4], int is_signed)
{
    __m256i a = _mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]);
    __m256i b = _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]);
    __m256i bytes = is_signed ? _mm256_packs_epi16(a, b) : _mm256_packus_epi16(a, b);
    return (vu8)vf32_permute((vf32)bytes, (vs32){0, 4, 1, 5, 2, 6, 3, 7});
}

#define vs16_dot_bytes vs16_dot_bytes
INLINE vs16 vs16_dot_bytes(vu8 a, vu8 b)
{
    return (vs16)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
}

INLINE vs32 vs32_dot_s16(vs32 sum, vs32 a, vs32 b)
{
    return (vs32)((vu32)sum + (vu32)_mm256_madd_epi16((__m256i)a, (__m256i)b));
}
