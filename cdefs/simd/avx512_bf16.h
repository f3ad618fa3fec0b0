/* AVX-512 with VNNI and the bf16 dot product. */
#pragma once
#include "avx512_vnni.h"

/* Adds the two products of each lane's bf16 halves. The hardware takes denormals as zero. */
INLINE vf32 vf32_dot_bf16(vf32 sum, vf32 a, vf32 b)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}
