/* Running products whose exponents are held apart, so that none leaves the range on its way. */
#pragma once
#include "simd.h"

struct products {
    vf64 fractions;
    vs64 exponents;
};

INLINE struct products empty_products(void)
{
    return (struct products){(vf64){0} + 1, {0}};
}

/* `factor` is between 2^-1000 and 2^1000 in size, or is 0, an infinity or NaN, which stay. */
INLINE struct products times(struct products p, vf64 factor)
{
    vf64 next = p.fractions * factor;
    vs64 field = (vs64)((vu64)next >> 52 & 0x7ff);
    vs64 shift = (field - 1023) & ((next + next != next) & (next == next));
    return (struct products){(vf64)((vu64)next - ((vu64)shift << 52)), p.exponents + shift};
}

/* Beyond f32's range, the size of the result is only roughly right. */
INLINE double product_value(double fraction, int64_t exponent)
{
    vs64 bits = (vs64){0} + (max64(-900, min64(exponent, 900)) + 1023) * (INT64_C(1) << 52);
    return fraction * ((vf64)bits)[0];
}

INLINE double product_of_lanes(struct products p)
{
    double fraction = 1;
    int64_t exponent = 0;
    UNROLLED_FOR (int i = 0; i < VLEN / 2; i++)
        fraction *= p.fractions[i], exponent += p.exponents[i];
    return product_value(fraction, exponent);
}
