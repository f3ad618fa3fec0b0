/* AVX2 with AVX-VNNI's dot products. */
#pragma once

#define INT8_SOURCE TYPE_U8
#include "avx2.h"

INLINE vs32 vs32_dot(vs32 sum, vs32 a, vs32 b)
{
    return (vs32)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

#define vs32_dot_s16(sum, a, b)                                                                    \
    ((vs32)_mm256_dpwssd_avx_epi32((__m256i)(sum), (__m256i)(a), (__m256i)(b)))
#undef ACCUMULATE_DOT_PAIR
