/* Turns a source's elements into the lanes that a tile multiplies. */
#pragma once
#include "include/product.h"
#include "simd.h"

INLINE int64_t per_lane(enum lane lane)
{
    return lane == LANE_F32 ? 1 : lane == LANE_BF16 || lane == LANE_S16 ? 2 : 4;
}

INLINE int lane_is_integer(enum lane lane)
{
    return lane != LANE_F32 && lane != LANE_BF16;
}

/* What is added to each code of `type` to make it fit the lane. */
INLINE int32_t lane_shift(enum lane lane, enum data_type type)
{
    return lane == LANE_U8 && type == TYPE_S8 ? 128 : lane == LANE_S8 && type == TYPE_U8 ? -128 : 0;
}

/* A lane with `code` in every element. Float lanes take only 0. */
INLINE int32_t lane_of(enum lane lane, int32_t code)
{
    return (int32_t)(lane == LANE_S16 ? (uint16_t)code * 0x10001u : (uint8_t)code * 0x1010101u);
}

INLINE int32_t lane_code(enum lane lane, int32_t value)
{
    return lane == LANE_S16 ? (int16_t)value : lane == LANE_S8 ? (int8_t)value : (uint8_t)value;
}

INLINE void fill_lanes(void *to, int64_t lanes, int32_t value)
{
    int64_t i = 0;
    for (; i + VLEN <= lanes; i += VLEN)
        vs32_store((s32 *)to + i, vs32_splat(value));
    if (i < lanes)
        vf32_store_first((f32 *)to + i, (vf32)vs32_splat(value), (int)(lanes - i));
}

/* `runs` runs of `count` elements. Strides count bytes. */
struct runs {
    const char *src;
    char *dst;
    int64_t runs, src_stride, dst_stride, count, element_stride;
};

/* Converts each run. The rest of its last lane is taken from `padding`. */
#define gather_lanes BASE_NAME(gather_lanes)
void gather_lanes(enum lane lane, enum data_type type, const struct runs *r, int32_t padding);

/* The sum of the codes in each integer lane. */
INLINE vs32 add_elements(enum lane lane, vs32 x)
{
    if (lane == LANE_S16)
        return vs32_dot_s16((vs32){0}, x, vs32_splat(0x10001));
    vu32 bytes = (vu32)x ^ (lane == LANE_S8 ? 0x80808080u : 0);
    vs32 pairs = (vs32)((bytes & 0xff00ff) + (bytes >> 8 & 0xff00ff));
    return vs32_dot_s16(vs32_splat(lane == LANE_S8 ? -512 : 0), pairs, vs32_splat(0x10001));
}

/* The sum of the codes in a run of integer lanes. */
#define sum_lanes BASE_NAME(sum_lanes)
uint32_t sum_lanes(enum lane lane, const void *data, int64_t lanes);
