/* 64-bit Arm with the four-byte dot product. */
#pragma once

#define INT8_SOURCE TYPE_S8
#include "neon.h"

INLINE vs32 vs32_dot(vs32 sum, vs32 a, vs32 b)
{
    return vdotq_s32(sum, (int8x16_t)a, (int8x16_t)b);
}

/* vs32_dot with lane 0 of `a` in every lane. */
#define ACCUMULATE_DOT_LANE(sum, a, b)                                                             \
    ((sum) = vdotq_laneq_s32(sum, (int8x16_t)(b), (int8x16_t)(a), 0))
