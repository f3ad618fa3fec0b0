/* What kernels and references share: how one is defined, and scalar access to every type. */
#pragma once
#include "runtime.h"
#include <math.h>
#include <stddef.h>
#include <string.h>

#define PASTE_(a, b) a##_##b
#define PASTE(a, b) PASTE_(a, b)
#define ISA_NAME(name) PASTE(name, ISA)
/* For a function that several kernel files share. An extension borrows it from its base. */
#define BASE_NAME(name) PASTE(name, ISA_BASE)

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#ifndef UNROLL
#ifdef __clang__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 64")
#endif
#endif
#define UNROLLED_FOR(...) UNROLL for (__VA_ARGS__)

/* Defines one work item of a job, with `p`, `ctx` and `item` in scope. The build enters every
 * line that starts with this macro in the function table. */
#define KERNEL(name, params)                                                                       \
    INLINE void name##_item(const struct params *, const struct context *, int64_t);               \
    void ISA_NAME(name)(const void *p, const struct context *ctx, int64_t item)                    \
    {                                                                                              \
        name##_item(p, ctx, item);                                                                 \
    }                                                                                              \
    INLINE void name##_item(const struct params *p, const struct context *ctx,                     \
                            __attribute__((unused)) int64_t item)

/* Users' arrays may start at any byte, so pointers into them use these types. */
typedef float f32 __attribute__((aligned(1)));
typedef int32_t s32 __attribute__((aligned(1)));
typedef uint32_t u32 __attribute__((aligned(1)));
typedef int16_t s16 __attribute__((aligned(1)));
typedef uint16_t u16 __attribute__((aligned(1)));
typedef int8_t s8;
typedef uint8_t u8;

/* Null for an absent buffer. */
INLINE void *at(const struct context *ctx, struct ref ref)
{
    uintptr_t base = ref.slot == SLOT_LOCAL ? ctx->local : ctx->slots[ref.slot];
    return (void *)(base + (uintptr_t)ref.offset);
}

/* A single scale or zero point, which may be absent. */
INLINE float scale_at(const struct context *ctx, struct ref ref)
{
    return ref.slot ? *(const f32 *)at(ctx, ref) : 1;
}

INLINE float zero_point_at(const struct context *ctx, struct ref ref)
{
    return ref.slot ? (float)*(const s32 *)at(ctx, ref) : 0;
}

INLINE int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

INLINE int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

INLINE int64_t ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

/* Takes the least significant digit, in base `radix`, off a flat index. */
INLINE int64_t take_digit(int64_t *index, int64_t radix)
{
    int64_t digit = *index % radix;
    *index /= radix;
    return digit;
}

/* The offset of the element with this row-major index. */
INLINE int64_t strided_offset(int64_t index, int rank, const int64_t *dims, const int64_t *strides)
{
    int64_t offset = 0;
    for (int d = rank - 1; d > 0; d--)
        offset += take_digit(&index, dims[d]) * strides[d];
    return rank ? offset + index * strides[0] : 0;
}

INLINE int64_t type_size(enum data_type type)
{
    return type == TYPE_F32 || type == TYPE_S32 ? 4 : type == TYPE_BF16 || type == TYPE_F16 ? 2 : 1;
}

INLINE int type_is_integer(enum data_type type)
{
    return type == TYPE_S32 || type == TYPE_S8 || type == TYPE_U8;
}

INLINE float float_from_bits(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

INLINE uint32_t float_bits(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE uint16_t bf16_from_float(float x)
{
    uint32_t bits = float_bits(x);
    return (uint16_t)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float f16_to_float(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7fffu;
    if (rest < 0x400)
        return float_from_bits(sign | float_bits((float)rest * 0x1p-24f));
    return float_from_bits(sign | ((rest << 13) + ((rest >= 0x7c00 ? 224u : 112u) << 23)));
}

static inline uint16_t f16_from_float(float x)
{
    uint32_t sign = float_bits(x) >> 16 & 0x8000, rest = float_bits(x) & 0x7fffffff;
    if (x != x)
        return (uint16_t)(sign | 0x7e00);
    if (fabsf(x) >= 65520.0f)
        return (uint16_t)(sign | 0x7c00);
    if (fabsf(x) < 0x1p-14f) /* adding 0.5 rounds to a multiple of 2^-24, the denormal step */
        return (uint16_t)(sign | (float_bits(fabsf(x) + 0.5f) - float_bits(0.5f)));
    return (uint16_t)(sign | (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13);
}

/* Exact for every type. */
static inline double load_scalar(enum data_type type, const void *base, int64_t index)
{
    switch (type) {
    case TYPE_F32: return ((const f32 *)base)[index];
    case TYPE_BF16: return float_from_bits((uint32_t)((const u16 *)base)[index] << 16);
    case TYPE_F16: return f16_to_float(((const u16 *)base)[index]);
    case TYPE_S32: return ((const s32 *)base)[index];
    case TYPE_S8: return ((const s8 *)base)[index];
    default: return ((const u8 *)base)[index];
    }
}

INLINE double saturate(double x, double low, double high)
{
    return x != x ? 0 : rint(x < low ? low : x > high ? high : x);
}

/* Integers saturate, round to nearest even and take NaN as zero. */
static inline void store_scalar(enum data_type type, void *base, int64_t index, double x)
{
    switch (type) {
    case TYPE_F32: ((f32 *)base)[index] = (float)x; break;
    case TYPE_BF16: ((u16 *)base)[index] = bf16_from_float((float)x); break;
    case TYPE_F16: ((u16 *)base)[index] = f16_from_float((float)x); break;
    case TYPE_S32: ((s32 *)base)[index] = (int32_t)saturate(x, INT32_MIN, INT32_MAX); break;
    case TYPE_S8: ((s8 *)base)[index] = (s8)saturate(x, -128, 127); break;
    default: ((u8 *)base)[index] = (u8)saturate(x, 0, 255);
    }
}
