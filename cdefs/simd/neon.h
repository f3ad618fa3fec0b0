/* 64-bit Arm: 32 registers of 4 floats. generic.h has the contracts. */
#pragma once
#include <arm_neon.h>

#define VLEN 4
#define TILE_M 6
#define TILE_V 4
#ifndef INT8_SOURCE
#define INT8_SOURCE TYPE_NONE
#define vs32_dot vs32_dot_s16
#endif
#include "types.h"

INLINE vf32 vf32_splat(float x)
{
    return vdupq_n_f32(x);
}

INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    return vfmaq_f32(c, a, b);
}

/* A tile can multiply by lane 0 of `a`, and so need not copy a word to the other lanes. gcc would
 * spend a vector operation on that. */
#define LOAD_LANE(address)                                                                         \
    ({                                                                                             \
        vs32 lane;                                                                                 \
        __asm__("ldr %s0, %1" : "=w"(lane) : "m"(*(const s32 *)(address)));                        \
        lane;                                                                                      \
    })
#define ACCUMULATE_LANE(sum, a, b)                                                                 \
    __asm__("fmla %0.4s, %2.4s, %1.s[0]" : "+w"(sum) : "w"(a), "w"(b))

INLINE vf32 vf32_select(vs32 mask, vf32 yes, vf32 no)
{
    return vbslq_f32((uint32x4_t)mask, yes, no);
}

INLINE vf32 vf32_max(vf32 a, vf32 b)
{
    return vmaxq_f32(a, b);
}

INLINE vf32 vf32_min(vf32 a, vf32 b)
{
    return vminq_f32(a, b);
}

INLINE vf32 vf32_sqrt(vf32 x)
{
    return vsqrtq_f32(x);
}

INLINE vf32 vf32_round(vf32 x)
{
    return vrndnq_f32(x);
}

INLINE vs32 vf32_round_to_s32(vf32 x)
{
    return vcvtnq_s32_f32(x);
}

INLINE float vf32_sum(vf32 x)
{
    return vaddvq_f32(x);
}

INLINE float vf32_largest(vf32 x)
{
    return vmaxvq_f32(x);
}

INLINE int vs32_any(vs32 mask)
{
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

INLINE vf32 vf32_permute(vf32 x, vs32 index)
{
    vu32 bytes = ((vu32)index & 3) * 0x04040404 + 0x03020100;
    return (vf32)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)bytes);
}

INLINE void vf32_transpose(vf32 rows[VLEN])
{
    vf32 a = vzip1q_f32(rows[0], rows[2]), b = vzip1q_f32(rows[1], rows[3]);
    vf32 c = vzip2q_f32(rows[0], rows[2]), d = vzip2q_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(a, b);
    rows[1] = vzip2q_f32(a, b);
    rows[2] = vzip1q_f32(c, d);
    rows[3] = vzip2q_f32(c, d);
}

INLINE vf32 vf32_load_first(const f32 *p, int n)
{
    if (n > 2)
        return n == 4 ? vf32_load(p) : (vf32){p[0], p[1], p[2]};
    return n == 2 ? (vf32){p[0], p[1]} : (vf32){n ? p[0] : 0};
}

INLINE void vf32_store_first(f32 *p, vf32 x, int n)
{
    UNROLLED_FOR (int i = 0; i < VLEN; i++)
        if (i < n)
            p[i] = x[i];
}

INLINE uint8x8_t load_four_bytes(const void *p)
{
    return (uint8x8_t)vdup_n_u32(*(const u32 *)p);
}

INLINE vs32 vs32_load_u8(const u8 *p)
{
    return (vs32)vmovl_u16(vget_low_u16(vmovl_u8(load_four_bytes(p))));
}

INLINE vs32 vs32_load_s8(const s8 *p)
{
    return vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)load_four_bytes(p))));
}

INLINE vs32 vs32_load_u16(const u16 *p)
{
    return (vs32)vmovl_u16((uint16x4_t)vld1_u8((const u8 *)p));
}

INLINE vf32 vf32_load_f16(const u16 *p)
{
    return vcvt_f32_f16((float16x4_t)vld1_u8((const u8 *)p));
}

INLINE void vs32_store_u8(u8 *p, vs32 x)
{
    int16x4_t halves = vmovn_s32(x);
    *(u32 *)p = vget_lane_u32((uint32x2_t)vmovn_s16(vcombine_s16(halves, halves)), 0);
}

INLINE void vs32_store_s8(s8 *p, vs32 x)
{
    vs32_store_u8((u8 *)p, x);
}

INLINE void vs32_store_u16(u16 *p, vs32 x)
{
    vst1_u8((u8 *)p, (uint8x8_t)vmovn_s32(x));
}

INLINE void vf32_store_f16(u16 *p, vf32 x)
{
    vst1_u8((u8 *)p, (uint8x8_t)vcvt_f16_f32(x));
}

INLINE vu8 vu8_max(vu8 a, vu8 b)
{
    return vmaxq_u8(a, b);
}

INLINE vu16 vu16_multiply_high(vu16 a, vu16 b)
{
    uint32x4_t low = vmull_u16(vget_low_u16(a), vget_low_u16(b)), high = vmull_high_u16(a, b);
    return vuzp2q_u16((uint16x8_t)low, (uint16x8_t)high);
}

INLINE vu8 vu8_load_segments(const char *const p[SEGMENTS])
{
    return vld1q_u8((const u8 *)p[0]);
}

INLINE void vu8_store_segments(char *const p[SEGMENTS], vu8 x)
{
    vst1q_u8((u8 *)p[0], x);
}

INLINE vu8 vu8_zip(vu8 a, vu8 b, int size, int upper)
{
#define ZIP(suffix, type)                                                                          \
    (vu8)(upper ? vzip2q_##suffix((type)a, (type)b) : vzip1q_##suffix((type)a, (type)b))
    switch (size) {
    case 1: return ZIP(u8, uint8x16_t);
    case 2: return ZIP(u16, uint16x8_t);
    case 4: return ZIP(u32, uint32x4_t);
    default: return ZIP(u64, uint64x2_t);
    }
#undef ZIP
}

INLINE vu8 vu8_shuffle(vu8 x, const char index[16])
{
    return vqtbl1q_u8(x, vld1q_u8((const u8 *)index));
}

INLINE vu8 vu8_narrow(const vs32 x[4], __attribute__((unused)) int is_signed)
{
    uint16x8_t low = vuzp1q_u16((uint16x8_t)x[0], (uint16x8_t)x[1]);
    uint16x8_t high = vuzp1q_u16((uint16x8_t)x[2], (uint16x8_t)x[3]);
    return vuzp1q_u8((uint8x16_t)low, (uint8x16_t)high);
}

INLINE vs32 vs32_dot_s16(vs32 sum, vs32 a, vs32 b)
{
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    int32x4_t pairs = vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
    return (vs32)((vu32)sum + (vu32)pairs);
}
