/* AVX-512 with VNNI and the bf16 dot product. */
#pragma once
#include "avx512_vnni.h"

/* Adds the two products of each lane's bf16 halves. The hardware takes denormals as zero. */
INLINE vf32 vf32_dot_bf16(vf32 sum, vf32 a, vf32 b)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

/* The first min(n, VLEN) lanes, rounded to nearest even. A denormal becomes zero. */
INLINE void vf32_store_bf16_upto(u16 *p, vf32 x, int64_t n)
{
    __m256i halves = (__m256i)_mm512_cvtneps_pbh(x);
    if (n >= VLEN)
        _mm256_storeu_si256((void *)p, halves);
    else
        copy_short(p, &halves, 2 * n);
}
