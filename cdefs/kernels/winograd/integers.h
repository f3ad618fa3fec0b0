/* The one-dimensional transforms on integers, which are exact.
 *
 * F(4, 3) evaluates at 0, 1, -1, 2, -1/2 and infinity. At these points every transformed input and
 * weight fits s16 (at most 25,500 and 28,800), and the denominators hold only one factor of 2. The
 * weights are scaled to clear them, by 2 for F(2, 3) and by 30 for F(4, 3), on each axis. Sums
 * wrap, and an odd factor has an inverse modulo 2^32, so a result is right if four times it fits
 * s32. */
#pragma once
#include "kernels/winograd/transforms.h"

INLINE void integer_inputs_4(vu16 d[6])
{
    vu16 even = d[4] - d[2], odd = d[3] - d[1], sum = d[1] + d[2], step = d[3] - d[2];
    d[0] = 2 * (even + d[0] - d[2]) - 3 * odd;
    d[5] = 2 * (d[5] - d[3] - odd) - 3 * even;
    d[1] = 2 * even - odd - 3 * sum;
    d[2] = 2 * (even - odd) - 3 * step;
    d[3] = 2 * even + odd;
    d[4] = even - 2 * odd;
}

/* On the bits of s16 values. */
INLINE void transform_integer_inputs(int m, vf32 bits[6])
{
    vu16 d[6];
    UNROLLED_FOR (int i = 0; i < m + 2; i++)
        d[i] = (vu16)bits[i];
    if (m == 2)
        TRANSFORM_INPUTS_2(d);
    else
        integer_inputs_4(d);
    UNROLLED_FOR (int i = 0; i < m + 2; i++)
        bits[i] = (vf32)d[i];
}

/* Whole numbers, held as floats. */
INLINE void transform_integer_taps(int m, vf32 g[6])
{
    vf32 g0 = g[0], g1 = g[1], g2 = g[2];
    if (m == 2) {
        transform_taps(2, g);
        UNROLLED_FOR (int i = 0; i < 4; i++)
            g[i] *= 2;
        return;
    }
    g[0] = 15 * g0;
    g[1] = -5 * (g0 + g1 + g2);
    g[2] = 5 * (g0 - g1 + g2);
    g[3] = g0 + 2 * g1 + 4 * g2;
    g[4] = 2 * g1 - 4 * g0 - g2;
    g[5] = 15 * g2;
}

INLINE void integer_products_4(vu32 y[6])
{
    vu32 sum = y[1] + y[2], difference = y[1] - y[2], two = y[3], half = y[4];
    y[0] += sum + two + 8 * half;
    y[1] = difference + 2 * (two - 2 * half);
    y[2] = sum + 2 * (2 * two + half);
    y[3] = difference + 8 * two - half + y[5];
}

/* On the bits of s32 values. */
INLINE void transform_integer_products(int m, vf32 bits[6])
{
    vu32 y[6];
    UNROLLED_FOR (int i = 0; i < m + 2; i++)
        y[i] = (vu32)bits[i];
    if (m == 2)
        TRANSFORM_PRODUCTS_2(y);
    else
        integer_products_4(y);
    UNROLLED_FOR (int i = 0; i < m; i++)
        bits[i] = (vf32)y[i];
}

/* Takes the weights' scale off an output. */
INLINE vs32 unscaled_sum(int m, vu32 x)
{
    const uint32_t inverse_of_225 = 2271560481u;
    return (vs32)(m == 2 ? x : x * inverse_of_225) >> 2;
}
