/* The dot products of four bytes and of two s16, from the includer's ADD_DOT. */
#pragma once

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
