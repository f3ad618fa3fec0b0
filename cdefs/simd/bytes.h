/* Vectors of bytes. */
#pragma once
#include "simd.h"

INLINE vu8 vu8_splat(int x)
{
    return (vu8){0} + (uint8_t)x;
}

/* Four vectors, saturated to u8. Each segment gets its four lanes of x[0], then of x[1]... */
INLINE vu8 vu8_pack(const vs32 x[4])
{
#if VLEN == 16
    return (vu8)_mm512_packus_epi16(_mm512_packs_epi32((__m512i)x[0], (__m512i)x[1]),
                                    _mm512_packs_epi32((__m512i)x[2], (__m512i)x[3]));
#elif VLEN == 8
    return (vu8)_mm256_packus_epi16(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]),
                                    _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]));
#else
    vs32 fitted[4];
    UNROLLED_FOR (int v = 0; v < 4; v++)
        fitted[v] = ((x[v] > 255) | x[v]) & (x[v] > 0) & 255;
    return vu8_narrow(fitted, 0);
#endif
}

/* From that order to the whole of x[0], then of x[1]... */
INLINE vu8 vu8_join_packed(vu8 x)
{
    vs32 lane = vs32_iota();
    return SEGMENTS == 1 ? x : (vu8)vf32_permute((vf32)x, lane % SEGMENTS * 4 + lane / SEGMENTS);
}

/* Transposes each segment as 4 by 4 bytes. */
INLINE vu8 vu8_transpose_segments(vu8 x)
{
    static const char order[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return vu8_shuffle(x, order);
}

INLINE vu8 vu8_min(vu8 a, vu8 b)
{
#if VLEN == 16
    return (vu8)_mm512_min_epu8((__m512i)a, (__m512i)b);
#elif VLEN == 8
    return (vu8)_mm256_min_epu8((__m256i)a, (__m256i)b);
#else
    return ~vu8_max(~a, ~b);
#endif
}

INLINE int vu8_differ(vu8 a, vu8 b)
{
#if VLEN == 16 && defined(__AVX512F__)
    return _mm512_cmpneq_epi32_mask((__m512i)a, (__m512i)b) != 0;
#elif VLEN == 8
    return _mm256_movemask_epi8((__m256i)(a == b)) != -1;
#else
    return vs32_any((vs32)a != (vs32)b);
#endif
}

/* Each half of the vector has an address of its own. */
INLINE vu8 vu8_load_halves(const void *low, const void *high)
{
#if VLEN == 16
    return (vu8)_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256(low)),
                                   _mm256_loadu_si256(high), 1);
#elif VLEN == 8
    return vu8_load_segments((const char *[]){low, high});
#else
    return (vu8)(vs64){*(const s64 *)low, *(const s64 *)high};
#endif
}

INLINE void vu8_store_halves(void *low, void *high, vu8 x)
{
#if VLEN == 16
    _mm256_storeu_si256(low, _mm512_castsi512_si256((__m512i)x));
    _mm256_storeu_si256(high, _mm512_extracti64x4_epi64((__m512i)x, 1));
#elif VLEN == 8
    vu8_store_segments((char *[]){low, high}, x);
#else
    *(s64 *)low = ((vs64)x)[0];
    *(s64 *)high = ((vs64)x)[1];
#endif
}

/* From 1 to VBYTES bytes. These are quicker than the `upto` ones where `n` is short. */
#ifdef __AVX512BW__
enum { HAS_BYTE_MASKS = 1 };

INLINE vu8 vu8_load_some(const void *p, int64_t n)
{
    return (vu8)_mm512_maskz_loadu_epi8(UINT64_MAX >> (VBYTES - n), p);
}

INLINE void vu8_store_some(void *p, vu8 x, int64_t n)
{
    _mm512_mask_storeu_epi8(p, UINT64_MAX >> (VBYTES - n), (__m512i)x);
}
#else
enum { HAS_BYTE_MASKS = 0 };

INLINE vu8 vu8_load_some(const void *p, int64_t n)
{
    return n % 4 ? vu8_load_upto(p, n) : (vu8)vf32_load_upto(p, n / 4);
}

INLINE void vu8_store_some(void *p, vu8 x, int64_t n)
{
    if (n % 4)
        vu8_store_upto(p, x, n);
    else
        vf32_store_upto(p, (vf32)x, n / 4);
}
#endif

/* ACCUMULATE_DOT_PAIR on bytes, where each two products fit s16. No register is left for the ones.
 */
#if defined(__AVX2__) && VLEN == 8
static const vs16 ONES_S16 = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
#define ACCUMULATE_BYTE_PAIRS(sum0, sum1, a, b0, b1)                                               \
    __asm__ volatile("vpmaddubsw %3, %2, %%ymm15\n\tvpmaddubsw %4, %2, %2\n\t"                     \
                     "vpmaddwd %5, %%ymm15, %%ymm15\n\tvpmaddwd %5, %2, %2\n\t"                    \
                     "vpaddd %%ymm15, %0, %0\n\tvpaddd %2, %1, %1"                                 \
                     : "+&x"(sum0), "+&x"(sum1), "+&x"(a)                                          \
                     : "x"(b0), "x"(b1), "m"(ONES_S16)                                             \
                     : "xmm15")
#endif
