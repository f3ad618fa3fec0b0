/* Functions of f32 vectors that need double precision on the way. Each passes NaN on. */
#pragma once
#include "elementary.h"

#define WIDEN(x) __builtin_convertvector(x, wide_f64)
#define NARROW(x) __builtin_convertvector(x, vf32)

/* factor * x^y, within 1 ulp. Zeros, infinities and negative x are as in C's pow. */
INLINE vf32 vf32_scaled_pow(vf32 x, vf32 y, float factor)
{
    /* |x| = 2^n * m, with m from sqrt(1/2) to sqrt(2). */
    vf32 size = vf32_abs(x);
    vs32 tiny = size < 0x1p-126f;
    vu32 bits = (vu32)vf32_select(tiny, size * 0x1p23f, size);
    vs32 exponent = (vs32)(bits - 0x3f3504f3) >> 23;
    vf32 n = vf32_select(size < INFINITY, vf32_from_s32(exponent + (tiny & -23)), size);
    n = vf32_select(size == 0, vf32_splat(-INFINITY), n);
    wide_f64 m = WIDEN((vf32)(bits - ((vu32)exponent << 23)));

    /* log(m) = 2 atanh(s), by its series. */
    wide_f64 s = (m - 1) / (m + 1), s2 = s * s, s4 = s2 * s2;
    wide_f64 series =
        (s2 * (1. / 3) + 1) + s4 * ((s2 * (1. / 7) + 1. / 5) + s4 * (s2 * (1. / 11) + 1. / 9));
    wide_f64 log2_result = WIDEN(y) * (WIDEN(n) + s * (2 * M_LOG2E) * series);

    /* The result is 2^k * e^r. */
    vf32 rough = NARROW(log2_result);
    vs32 k = vf32_round_to_s32(rough);
    wide_f64 r = (log2_result - WIDEN(k)) * M_LN2, r2 = r * r, r4 = r2 * r2;
    wide_f64 low = (r + 1) + r2 * (r * (1. / 6) + 1. / 2);
    wide_f64 high = (r * (1. / 120) + 1. / 24) + r2 * (r * (1. / 5040) + 1. / 720);
    wide_f64 power = (wide_f64)(__builtin_convertvector((vu32)k + 1023, wide_u64) << 52);
    vf32 result = NARROW((low + r4 * (high + r4 * (1. / 40320))) * (power * (double)factor));
    result = vf32_select(rough > 300, vf32_splat(INFINITY * factor), result);
    result = vf32_select(rough < -300, vf32_splat(0 * factor), result);

    vs32 is_one = (y == 0) | (x == 1) | ((size == 1) & (vf32_abs(y) == INFINITY));
    vs32 is_whole = vf32_round(y) == y, is_odd = is_whole & (vf32_round(y * 0.5f) * 2 != y);
    vs32 signed_result =
        (vs32)vf32_select(is_one, vf32_splat(factor), result) ^ ((vs32)x & is_odd & INT32_MIN);
    return (vf32)(signed_result | (~is_whole & (x < 0) & (x > -INFINITY)));
}

/* The sine, or the cosine, within 3 ulp. */
INLINE vf32 vf32_sine(vf32 x, int is_cosine)
{
    /* Pi in two parts, the first so short that its product with any `turns` is exact. */
    const double pi_high = 0x1.921fb54p1, pi_low = 0x1.10b4611a62633p-29, rounder = 0x1.8p52;
    /* |x| = turns * pi + r. For the cosine, `turns` is a whole number less a half. */
    vf32 size = vf32_abs(x);
    wide_f64 angle = WIDEN(size), half_turns = angle * M_1_PI;
    wide_f64 rounded = (is_cosine ? half_turns + 0.5 : half_turns) + rounder;
    wide_f64 turns = is_cosine ? rounded - rounder - 0.5 : rounded - rounder;
    vf32 r = NARROW(angle - turns * pi_high - turns * pi_low), rr = r * r;
    vf32 rest = POLYNOMIAL(rr, -0.1666666f, 0.0083330665f, -0.00019809602f, 2.6057805e-06f);
    vu32 sign = __builtin_convertvector((wide_u64)rounded, vu32) << 31;
    if (!is_cosine)
        sign ^= (vu32)x ^ (vu32)size;
    vf32 y = vf32_clamp(vf32_fma(r * rr, rest, r), vf32_splat(-1), vf32_splat(1));
    y = (vf32)((vu32)y ^ sign);
    vs32 is_huge = size > 0x1p24f;
    if (__builtin_expect(vs32_any(is_huge), 0))
        for (int i = 0; i < VLEN; i++)
            if (is_huge[i])
                y[i] = is_cosine ? cosf(x[i]) : sinf(x[i]);
    return y;
}

/* As C's fmod, which is exact. */
INLINE vf32 vf32_fmod(vf32 x, vf32 y)
{
    vf32 above = vf32_abs(x), below = vf32_abs(y);
    vs32 is_easy = (above < below * 0x1p23f) & (below < INFINITY);
    wide_f64 dividend = WIDEN((vf32)((vs32)above & is_easy));
    wide_f64 divisor = WIDEN(vf32_select(is_easy, below, vf32_splat(1)));
    vs32 quotient = __builtin_convertvector(dividend / divisor, vs32);
    vf32 rest = vf32_with_sign(NARROW(dividend - WIDEN(quotient) * divisor), x);
    vs32 is_undefined = ~((below > 0) & (above < INFINITY)), is_hard = ~(is_easy | is_undefined);
    if (__builtin_expect(vs32_any(is_hard), 0))
        for (int i = 0; i < VLEN; i++)
            if (is_hard[i])
                rest[i] = fmodf(x[i], y[i]);
    return (vf32)((vs32)rest | is_undefined);
}
