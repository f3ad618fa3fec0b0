/* AVX2 with AVX-VNNI's dot products. */
#pragma once

#define INT8_SOURCE TYPE_U8
#include "avx2.h"

/* Given the intrinsics, gcc copies a loop's sums to and fro. A stand-in has nothing else. */
#ifdef __AVXVNNI__
#define ADD_DOT(name, sum, a, b)                                                                   \
    __asm__("%{vex%} vp" #name " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#else
#define ADD_DOT(name, sum, a, b)                                                                   \
    sum = (vs32)_mm256_##name##_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b)
#endif

INLINE vs32 vs32_dot(vs32 sum, vs32 a, vs32 b)
{
    ADD_DOT(dpbusd, sum, a, b);
    return sum;
}

#define vs32_dot_s16 vs32_dot_s16_fused
INLINE vs32 vs32_dot_s16(vs32 sum, vs32 a, vs32 b)
{
    ADD_DOT(dpwssd, sum, a, b);
    return sum;
}

#undef ACCUMULATE_DOT_PAIR
