/* AVX-512 with the four-byte dot product. */
#pragma once

#define INT8_SOURCE TYPE_U8
#include "avx512.h"

INLINE vs32 vs32_dot(vs32 sum, vs32 a, vs32 b)
{
    return (vs32)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}
