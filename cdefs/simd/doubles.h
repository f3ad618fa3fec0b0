/* A vector of floats as two vectors of doubles, for a value that a loop carries. */
#pragma once
#include "simd.h"

struct doubles {
    vf64 low, high;
};

/* gcc moves the portable form through memory. */
#if defined(__AVX2__) && VLEN == 8
INLINE struct doubles doubles_of(vf32 x)
{
    return (struct doubles){_mm256_cvtps_pd(_mm256_castps256_ps128(x)),
                            _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1))};
}

INLINE vf32 vf32_from_doubles(struct doubles x)
{
    return _mm256_set_m128(_mm256_cvtpd_ps(x.high), _mm256_cvtpd_ps(x.low));
}
#elif defined(__AVX512F__)
INLINE struct doubles doubles_of(vf32 x)
{
    return (struct doubles){_mm512_cvtps_pd(_mm512_castps512_ps256(x)),
                            _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1))};
}

INLINE vf32 vf32_from_doubles(struct doubles x)
{
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(x.low)),
                              _mm512_cvtpd_ps(x.high), 1);
}
#else
INLINE struct doubles doubles_of(vf32 x)
{
    wide_f64 wide = __builtin_convertvector(x, wide_f64);
    struct doubles halves;
    memcpy(&halves, &wide, sizeof halves);
    return halves;
}

INLINE vf32 vf32_from_doubles(struct doubles x)
{
    wide_f64 wide;
    memcpy(&wide, &x, sizeof wide);
    return __builtin_convertvector(wide, vf32);
}
#endif

INLINE struct doubles doubles_add(struct doubles sum, vf32 x)
{
    struct doubles term = doubles_of(x);
    return (struct doubles){sum.low + term.low, sum.high + term.high};
}

INLINE double doubles_lane(struct doubles x, int i)
{
    return i < VLEN / 2 ? x.low[i] : x.high[i - VLEN / 2];
}

/* Whether any lane is an infinity or NaN, so that doubles may be needed. */
INLINE int vf32_any_special(vf32 x)
{
    return vs32_any(~(vf32_abs(x) < INFINITY));
}
