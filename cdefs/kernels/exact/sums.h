#pragma once
#include "simd.h"

/* A sum of s32, from the sum that wraps and that of the upper halves. The first is right unless the
 * second, with the carry, is out of range. */
INLINE vs32 saturated_sum(vu32 whole, vs32 upper)
{
    upper += (vs32)((whole - ((vu32)upper << 16)) >> 16);
    return vs32_select(upper == (vs32)whole >> 16, (vs32)whole, (upper >> 31) ^ INT32_MAX);
}
