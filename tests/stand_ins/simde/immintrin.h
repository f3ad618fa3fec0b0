/* AVX-512 for any CPU: SIMDe's portable intrinsics, and lane loops for those that it lacks, does
 * not fuse, or lets touch masked-off memory. */
#pragma once
#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
/* insert.h uses this without including it. */
#include <simde/x86/avx512/setzero.h>

#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/cvt.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/extract.h>
#include <simde/x86/avx512/insert.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/mulhi.h>
#include <simde/x86/avx512/packs.h>
#include <simde/x86/avx512/packus.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/sqrt.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>
#include <simde/x86/f16c.h>

#define LANES(type, count) type __attribute__((vector_size(sizeof(type) * count)))
#define EACH_LANE for (int i = 0; i < 16; i++)
#define STAND_IN static __attribute__((noinline, unused))

#undef _mm512_fmadd_ps
STAND_IN __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c)
{
    EACH_LANE c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

#undef _mm512_maskz_loadu_ps
STAND_IN __m512 _mm512_maskz_loadu_ps(uint16_t mask, const f32 *p)
{
    __m512 x = {0};
    EACH_LANE if (mask >> i & 1) x[i] = p[i];
    return x;
}

#undef _mm512_mask_storeu_ps
STAND_IN void _mm512_mask_storeu_ps(f32 *p, uint16_t mask, __m512 x)
{
    EACH_LANE if (mask >> i & 1) p[i] = x[i];
}

#define _MM_FROUND_NO_EXC 8
STAND_IN __m512 _mm512_roundscale_ps(__m512 x, int mode)
{
    if (mode != (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC))
        __builtin_trap();
    EACH_LANE x[i] = rintf(x[i]);
    return x;
}

#undef _mm512_cvtps_epi32
STAND_IN __m512i _mm512_cvtps_epi32(__m512 x)
{
    LANES(int32_t, 16) y;
    EACH_LANE y[i] = fabsf(x[i]) < 0x1p31f ? (int32_t)rintf(x[i]) : INT32_MIN;
    return (__m512i)y;
}

STAND_IN float _mm512_reduce_add_ps(__m512 x)
{
    for (int half = 8; half; half /= 2)
        for (int i = 0; i < half; i++)
            x[i] += x[i + half];
    return x[0];
}

STAND_IN float _mm512_reduce_max_ps(__m512 x)
{
    EACH_LANE x[0] = x[0] > x[i] ? x[0] : x[i];
    return x[0];
}

STAND_IN uint16_t _mm512_movepi32_mask(__m512i x)
{
    unsigned mask = 0;
    EACH_LANE mask |= ((LANES(uint32_t, 16))x)[i] >> 31 << i;
    return (uint16_t)mask;
}

#define CONVERT(x, from, to) __builtin_convertvector((LANES(from, 16))(x), LANES(to, 16))
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepi32_epi16
#define _mm512_cvtepu8_epi32(x) ((__m512i)CONVERT(x, uint8_t, int32_t))
#define _mm512_cvtepi8_epi32(x) ((__m512i)CONVERT(x, int8_t, int32_t))
#define _mm512_cvtepu16_epi32(x) ((__m512i)CONVERT(x, uint16_t, int32_t))
#define _mm512_cvtepi32_epi8(x) ((__m128i)CONVERT(x, uint32_t, uint8_t))
#define _mm512_cvtepi32_epi16(x) ((__m256i)CONVERT(x, uint32_t, uint16_t))

#define WIDEN(x, from) __builtin_convertvector((LANES(from, 32))(x), LANES(int16_t, 32))
#undef _mm512_cvtepu8_epi16
#undef _mm512_cvtepi8_epi16
#define _mm512_cvtepu8_epi16(x) ((__m512i)WIDEN(x, uint8_t))
#define _mm512_cvtepi8_epi16(x) ((__m512i)WIDEN(x, int8_t))

#undef _mm512_dpwssd_epi32
#define _mm512_dpwssd_epi32(sum, a, b)                                                             \
    ((__m512i)((LANES(uint32_t, 16))(sum) + (LANES(uint32_t, 16))_mm512_madd_epi16(a, b)))

#undef _mm512_mulhi_epu16
STAND_IN __m512i _mm512_mulhi_epu16(__m512i a, __m512i b)
{
    LANES(uint16_t, 32) x = (LANES(uint16_t, 32))a, y = (LANES(uint16_t, 32))b;
    for (int i = 0; i < 32; i++)
        x[i] = (uint16_t)((uint32_t)x[i] * y[i] >> 16);
    return (__m512i)x;
}

#undef _mm512_cvtph_ps
STAND_IN __m512 _mm512_cvtph_ps(__m256i halves)
{
    __m512 x;
    EACH_LANE x[i] = f16_to_float(((LANES(uint16_t, 16))halves)[i]);
    return x;
}

STAND_IN __m256i _mm512_cvtps_ph(__m512 x, int mode)
{
    if (mode != _MM_FROUND_TO_NEAREST_INT)
        __builtin_trap();
    LANES(uint16_t, 16) halves;
    EACH_LANE halves[i] = f16_from_float(x[i]);
    return (__m256i)halves;
}

static inline float flushed(float x)
{
    return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x;
}

#undef _mm512_cvtneps_pbh
STAND_IN __m256i _mm512_cvtneps_pbh(__m512 x)
{
    LANES(uint16_t, 16) halves;
    EACH_LANE
    {
        uint32_t bits = float_bits(flushed(x[i]));
        halves[i] =
            (uint16_t)((isnan(x[i]) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
    return (__m256i)halves;
}

/* As the hardware does it: the upper halves first, and with denormals as zero. */
#define __m512bh __m512i
STAND_IN __m512 _mm512_dpbf16_ps(__m512 sum, __m512bh a, __m512bh b)
{
    for (int shift = 0; shift <= 16; shift += 16)
        EACH_LANE
        {
            float x = float_from_bits(((LANES(uint32_t, 16))a)[i] << shift & 0xffff0000);
            float y = float_from_bits(((LANES(uint32_t, 16))b)[i] << shift & 0xffff0000);
            sum[i] = flushed(fmaf(flushed(x), flushed(y), flushed(sum[i])));
        }
    return sum;
}
