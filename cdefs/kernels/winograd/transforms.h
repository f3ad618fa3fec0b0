/* The one-dimensional transforms of F(2, 3) and F(4, 3). The latter evaluates at 0, +-a, +-b and
 * infinity, with a = sqrt(1/2) and b = sqrt(2): that has a quarter of the error of +-1 and +-2. */
#pragma once
#include "simd.h"

#define POINT_A 0.70710678118654752f
#define POINT_B 1.41421356237309505f

/* F(2, 3) serves integers too, so these take vectors of any type. */
#define TRANSFORM_INPUTS_2(d)                                                                      \
    do {                                                                                           \
        __typeof__(d[0]) sum = d[1] + d[2];                                                        \
        d[0] -= d[2];                                                                              \
        d[3] -= d[1];                                                                              \
        d[2] -= d[1];                                                                              \
        d[1] = sum;                                                                                \
    } while (0)
#define TRANSFORM_PRODUCTS_2(y) (y[0] += y[1] + y[2], y[1] = y[1] - y[2] + y[3])

INLINE vf32 add_scaled(vf32 x, float factor, vf32 y)
{
    return vf32_fma(vf32_splat(factor), y, x);
}

/* m + 2 inputs to m + 2 points, in place. */
INLINE void transform_inputs(int m, vf32 d[6])
{
    if (m == 2) {
        TRANSFORM_INPUTS_2(d);
        return;
    }
    vf32 even_a = add_scaled(d[4], -2, d[2]), odd_a = add_scaled(d[3], -2, d[1]);
    vf32 even_b = add_scaled(d[4], -0.5f, d[2]), odd_b = add_scaled(d[3], -0.5f, d[1]);
    d[0] = add_scaled(d[0] + d[4], -2.5f, d[2]);
    d[5] = add_scaled(d[1] + d[5], -2.5f, d[3]);
    d[1] = add_scaled(even_a, POINT_A, odd_a);
    d[2] = add_scaled(even_a, -POINT_A, odd_a);
    d[3] = add_scaled(even_b, POINT_B, odd_b);
    d[4] = add_scaled(even_b, -POINT_B, odd_b);
}

/* 3 taps to m + 2 points, in place. */
INLINE void transform_taps(int m, vf32 g[6])
{
    vf32 g0 = g[0], g1 = g[1], g2 = g[2];
    g[m + 1] = g2;
    if (m == 2) {
        g[1] = (g0 + g2 + g1) * 0.5f;
        g[2] = (g0 + g2 - g1) * 0.5f;
        return;
    }
    vf32 even_a = add_scaled(g0, 0.5f, g2), even_b = add_scaled(g0, 2, g2);
    g[1] = add_scaled(even_a, POINT_A, g1) * (-2.0f / 3);
    g[2] = add_scaled(even_a, -POINT_A, g1) * (-2.0f / 3);
    g[3] = add_scaled(even_b, POINT_B, g1) * (1.0f / 6);
    g[4] = add_scaled(even_b, -POINT_B, g1) * (1.0f / 6);
}

/* m + 2 points to m outputs, in place. */
INLINE void transform_products(int m, vf32 y[6])
{
    if (m == 2) {
        TRANSFORM_PRODUCTS_2(y);
        return;
    }
    vf32 sum_a = y[1] + y[2], difference_a = y[1] - y[2];
    vf32 sum_b = y[3] + y[4], difference_b = y[3] - y[4];
    y[0] += sum_a + sum_b;
    y[1] = add_scaled(difference_a * POINT_A, POINT_B, difference_b);
    y[2] = add_scaled(sum_a * 0.5f, 2, sum_b);
    y[3] = add_scaled(add_scaled(y[5], 0.5f * POINT_A, difference_a), 2 * POINT_B, difference_b);
}
