/* Elementary functions of vectors. Each passes NaN on, and its bound holds for every float, with
 * or without FMA. fit_elementary.py prints the coefficients. */
#pragma once
#include "simd.h"

#define LOG2_E 1.44269504f
/* ln 2 in two parts, the first so short that its product with any exponent is exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW -2.12194440e-4f
/* Adding this rounds to an integer n, and leaves n + 127 in the low bits. */
#define EXPONENT_ROUNDER (0x1.8p23f + 127)

INLINE vf32 horner(vf32 x, const float *coefficients, int count)
{
    vf32 sum = vf32_splat(coefficients[count - 1]);
    UNROLLED_FOR (int i = count - 2; i >= 0; i--)
        sum = vf32_fma(sum, x, vf32_splat(coefficients[i]));
    return sum;
}

/* The coefficients start at degree 0. */
#define POLYNOMIAL(x, ...)                                                                         \
    horner(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

/* The most vectors that one call of exp2_of_products takes. */
enum { EXP_BATCH = 4 };
#define FOR_BATCH UNROLLED_FOR (int v = 0; v < count; v++)

/* Replaces each x by 2^(x * factor), for a product from -127.4 to 127; by 0 below -126.5. The
 * vectors advance in step, because one alone is a longer chain than a core can look past. */
INLINE void exp2_of_products(vf32 *x, int count, float factor)
{
    static const float terms[] = {
        1, 0.693147f, 0.24022242f, 0.055507336f, 0.009671513f, 0.0013264727f};
    vf32 rounded[EXP_BATCH], r[EXP_BATCH];
    FOR_BATCH rounded[v] = vf32_fma(x[v], vf32_splat(factor), vf32_splat(EXPONENT_ROUNDER));
    FOR_BATCH r[v] = vf32_fma(x[v], vf32_splat(factor), EXPONENT_ROUNDER - rounded[v]);
    FOR_BATCH x[v] = vf32_splat(terms[5]);
    UNROLLED_FOR (int i = 4; i >= 0; i--)
        FOR_BATCH x[v] = vf32_fma(x[v], r[v], vf32_splat(terms[i]));
    FOR_BATCH x[v] *= (vf32)((vu32)rounded[v] << 23);
}

/* e^x for x up to 88, with a relative error under (3 + |x|) * 1e-7, and 0 below -87.7. */
INLINE void vf32_exp_quick_batch(vf32 *x, int count)
{
    FOR_BATCH x[v] = vf32_max(vf32_splat(-88), x[v]);
    exp2_of_products(x, count, LOG2_E);
}

INLINE vf32 vf32_exp_quick(vf32 x)
{
    vf32_exp_quick_batch(&x, 1);
    return x;
}

/* Splits e^x into 2^n * (1 + result). `rounded` is n + EXPONENT_ROUNDER. */
INLINE vf32 exp_fraction(vf32 x, vf32 *rounded)
{
    *rounded = vf32_fma(x, vf32_splat(LOG2_E), vf32_splat(EXPONENT_ROUNDER));
    vf32 n = *rounded - EXPONENT_ROUNDER;
    vf32 r = vf32_fma(n, vf32_splat(-LN2_LOW), vf32_fma(n, vf32_splat(-LN2_HIGH), x));
    vf32 rest = POLYNOMIAL(r, 0.49999997f, 0.16666543f, 0.0416672f, 0.008366538f, 0.0013882518f);
    return vf32_fma(r * r, rest, r);
}

/* Within 2 ulp, denormal results included. */
INLINE vf32 vf32_exp(vf32 x)
{
    vf32 rounded,
        fraction = exp_fraction(vf32_clamp(x, vf32_splat(-105), vf32_splat(89)), &rounded);
    /* 2^n may be out of range, so it comes as two factors. */
    vu32 both = ((vu32)rounded + 127) & 0x1ff, first = both >> 1;
    return (fraction + 1) * (vf32)(first << 23) * (vf32)((both - first) << 23);
}

/* e^x - 1 for x up to 88, within 3 ulp. */
INLINE vf32 vf32_expm1(vf32 x)
{
    vf32 rounded, fraction = exp_fraction(vf32_max(vf32_splat(-20), x), &rounded);
    vf32 power = (vf32)((vu32)rounded << 23);
    return vf32_fma(power, fraction, power - 1);
}

/* log(x * 2^shift), for a positive and normal x. */
INLINE vf32 log_of_normal(vf32 x, vs32 shift)
{
    /* x = 2^n * (1 + f), with 1 + f from sqrt(1/2) to sqrt(2). */
    vs32 exponent = (vs32)((vu32)x - 0x3f3504f3) >> 23;
    vf32 f = (vf32)((vu32)x - ((vu32)exponent << 23)) - 1, n = vf32_from_s32(exponent + shift);
    vf32 rest = POLYNOMIAL(f, -0.49999988f, 0.33333325f, -0.25001583f, 0.20001975f, -0.16609082f,
                           0.14181823f, -0.13242987f, 0.12904446f, -0.076217934f);
    return vf32_fma(n, vf32_splat(LN2_HIGH), vf32_fma(f * f, rest, n * LN2_LOW) + f);
}

/* Within 2 ulp, denormal arguments included. */
INLINE vf32 vf32_log(vf32 x)
{
    vs32 tiny = x < 0x1p-126f;
    vf32 y = log_of_normal(vf32_select(tiny, x * 0x1p23f, x), tiny & -23);
    y = vf32_select(x < INFINITY, y, x);
    return (vf32)((vs32)vf32_select(x == 0, vf32_splat(-INFINITY), y) | (x < 0));
}

/* log(1 + x) for x from 0 to 1, within 3 ulp. */
INLINE vf32 vf32_log1p(vf32 x)
{
    vf32 sum = x + 1;
    return log_of_normal(sum, (vs32){0}) + (x - (sum - 1)) / sum;
}

/* Within 7 ulp, and never beyond 1 in size. */
INLINE vf32 vf32_tanh(vf32 x)
{
    x = vf32_clamp(x, vf32_splat(-9.5f), vf32_splat(9.5f));
    vf32 xx = x * x;
    vf32 above = POLYNOMIAL(xx, 1, 0.13374469f, 0.0034878026f, 2.0481051e-05f, 1.3177341e-08f);
    vf32 below = POLYNOMIAL(xx, 1, 0.46707782f, 0.025847357f, 0.00032729065f, 7.7039704e-07f);
    return vf32_clamp(x * above / below, vf32_splat(-1), vf32_splat(1));
}

/* From here on, vf32_normal_tail is 0. */
#define NORMAL_TAIL_END 13.0f

/* (1 - erf(x / sqrt(2))) / 2 for x from 0 to NORMAL_TAIL_END, within 2.5e-7. This form of erf does
 * not cancel in the tail, where it stays within 3%. */
INLINE vf32 vf32_normal_tail(vf32 x)
{
    vf32 slope =
        POLYNOMIAL(x, -1.1511165f, -0.45909068f, -0.052886035f, 0.007640982f, -0.00056869705f,
                   -1.8590748e-05f, 7.520213e-06f, -5.517349e-07f, 1.3541902e-08f);
    vf32 tail = vf32_fma(x, slope, vf32_splat(-1));
    exp2_of_products(&tail, 1, 1);
    return tail;
}

/* Within 8 ulp, and never beyond 1 in size. */
INLINE vf32 vf32_erf(vf32 x)
{
    vf32 xx = x * x;
    vf32 above = POLYNOMIAL(xx, 1.1283791f, 0.19040583f, 0.052748635f, 0.0037655896f,
                            0.00028488206f, 2.050091e-06f);
    vf32 below =
        POLYNOMIAL(xx, 1, 0.5020755f, 0.114108846f, 0.014969161f, 0.0011625289f, 3.8091723e-05f);
    vf32 size = vf32_min(vf32_splat(1), vf32_abs(x) * above / below);
    return vf32_with_sign(vf32_select(xx > 3.92f * 3.92f, vf32_splat(1), size), x);
}
