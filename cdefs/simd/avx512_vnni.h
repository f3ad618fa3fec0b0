/* AVX-512 with the dot products of four bytes and of two s16. */
#pragma once

#define INT8_SOURCE TYPE_U8
#include "avx512.h"

INLINE vs32 vs32_dot(vs32 sum, vs32 a, vs32 b)
{
    return (vs32)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

#define vs32_dot_s16(sum, a, b)                                                                    \
    ((vs32)_mm512_dpwssd_epi32((__m512i)(sum), (__m512i)(a), (__m512i)(b)))
