/* AVX-VNNI's two dot products, for a CPU that has AVX2 alone. */
#pragma once
#include <immintrin.h>

#undef _mm256_dpwssd_avx_epi32
#define _mm256_dpwssd_avx_epi32(sum, a, b) _mm256_add_epi32(sum, _mm256_madd_epi16(a, b))

/* Four products of a's u8 and b's s8, without saturation. */
static inline __m256i stand_in_dpbusd(__m256i sum, __m256i a, __m256i b)
{
    sum = _mm256_dpwssd_avx_epi32(sum, _mm256_and_si256(a, _mm256_set1_epi16(255)),
                                  _mm256_srai_epi16(_mm256_slli_epi16(b, 8), 8));
    return _mm256_dpwssd_avx_epi32(sum, _mm256_srli_epi16(a, 8), _mm256_srai_epi16(b, 8));
}

#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 stand_in_dpbusd
