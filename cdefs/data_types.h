/* The table of element types, and scalar access to each. */
#pragma once
#include "core.h"
#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))

/* Users' arrays may start at any byte, so pointers into them use these types. */
typedef float f32 __attribute__((aligned(1)));
typedef int64_t s64 __attribute__((aligned(1)));
typedef int32_t s32 __attribute__((aligned(1)));
typedef uint32_t u32 __attribute__((aligned(1)));
typedef int16_t s16 __attribute__((aligned(1)));
typedef uint16_t u16 __attribute__((aligned(1)));
typedef int8_t s8;
typedef uint8_t u8;

/* bool counts as an integer. It is written as 0 or 1, and any byte but 0 is read as 1. s4 and
 * u4 lie in the low half of a byte. */
static const struct {
    int bits, is_integer;
    int64_t lowest, highest;
} DATA_TYPES[TYPE_COUNT] = {
    [TYPE_F32] = {32, 0, 0, 0},
    [TYPE_BF16] = {16, 0, 0, 0},
    [TYPE_F16] = {16, 0, 0, 0},
    [TYPE_S32] = {32, 1, INT32_MIN, INT32_MAX},
    [TYPE_S8] = {8, 1, INT8_MIN, INT8_MAX},
    [TYPE_U8] = {8, 1, 0, UINT8_MAX},
    [TYPE_S64] = {64, 1, INT64_MIN, INT64_MAX},
    [TYPE_BOOL] = {8, 1, 0, 1},
    [TYPE_S4] = {8, 1, -8, 7},
    [TYPE_U4] = {8, 1, 0, 15},
};

/* Ends every choice among types. Planning gives a kernel only the types that it names, so any
 * other is a bug in the library, and must not be read as one of them. */
INLINE __attribute__((noreturn)) void unknown_type(void)
{
    __builtin_trap();
}

/* In bytes. */
INLINE int64_t type_size(enum data_type type)
{
    return DATA_TYPES[type].bits >> 3;
}

INLINE int type_is_integer(enum data_type type)
{
    return DATA_TYPES[type].is_integer;
}

INLINE int64_t type_lowest(enum data_type type)
{
    return DATA_TYPES[type].lowest;
}

INLINE int64_t type_highest(enum data_type type)
{
    return DATA_TYPES[type].highest;
}

/* Whether a type that must be s8 or u8 is s8. */
INLINE int byte_is_signed(enum data_type type)
{
    if (type != TYPE_S8 && type != TYPE_U8)
        unknown_type();
    return type == TYPE_S8;
}

/* These expand `call(T)` with T the constant that equals `type`, to specialise an INLINE loop. */
#define TYPE_CASE(type, call)                                                                      \
    case type: call(type); break;
#define SWITCH_TYPE(type, cases)                                                                   \
    switch (type) {                                                                                \
    default: unknown_type(); cases                                                                 \
    }
#define FLOAT_CASES(call)                                                                          \
    TYPE_CASE(TYPE_F32, call) TYPE_CASE(TYPE_BF16, call) TYPE_CASE(TYPE_F16, call)
#define BYTE_CASES(call) TYPE_CASE(TYPE_S8, call) TYPE_CASE(TYPE_U8, call)
#define INTEGER_CASES(call)                                                                        \
    BYTE_CASES(call) TYPE_CASE(TYPE_S32, call) TYPE_CASE(TYPE_S64, call) TYPE_CASE(TYPE_BOOL, call)

/* The types that every primitive may take. */
#define FOR_TYPE(type, call)                                                                       \
    SWITCH_TYPE(type, FLOAT_CASES(call) BYTE_CASES(call) TYPE_CASE(TYPE_S32, call))
#define FOR_INTEGER_TYPE(type, call) SWITCH_TYPE(type, INTEGER_CASES(call))
#define FOR_ANY_TYPE(type, call) SWITCH_TYPE(type, FLOAT_CASES(call) INTEGER_CASES(call))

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

INLINE int64_t load_integer(enum data_type type, const void *base, int64_t index)
{
    switch (type) {
    case TYPE_S32: return ((const s32 *)base)[index];
    case TYPE_S8: return ((const s8 *)base)[index];
    case TYPE_U8: return ((const u8 *)base)[index];
    case TYPE_S64: return ((const s64 *)base)[index];
    case TYPE_BOOL: return ((const u8 *)base)[index] != 0;
    case TYPE_S4: return ((((const u8 *)base)[index] & 15) ^ 8) - 8;
    case TYPE_U4: return ((const u8 *)base)[index] & 15;
    default: unknown_type();
    }
}

/* Exact, but for an s64 beyond 2^53. */
static inline double load_scalar(enum data_type type, const void *base, int64_t index)
{
    switch (type) {
    case TYPE_F32: return ((const f32 *)base)[index];
    case TYPE_BF16: return float_from_bits((uint32_t)((const u16 *)base)[index] << 16);
    case TYPE_F16: return f16_to_float(((const u16 *)base)[index]);
    default: return (double)load_integer(type, base, index);
    }
}

/* Keeps the low bits. bool takes whether there are any. */
INLINE void store_wrapped(enum data_type type, void *base, int64_t index, int64_t x)
{
    switch (type) {
    case TYPE_S32: ((s32 *)base)[index] = (int32_t)x; break;
    case TYPE_S8: ((s8 *)base)[index] = (s8)x; break;
    case TYPE_U8: ((u8 *)base)[index] = (u8)x; break;
    case TYPE_S64: ((s64 *)base)[index] = x; break;
    case TYPE_BOOL: ((u8 *)base)[index] = x != 0; break;
    case TYPE_S4:
    case TYPE_U4: ((u8 *)base)[index] = x & 15; break;
    default: unknown_type();
    }
}

/* The nearest value of an integer type: ties go to even, and NaN is zero. */
INLINE int64_t saturate(enum data_type type, double x)
{
    int64_t low = type_lowest(type), high = type_highest(type);
    return x != x ? 0 : x <= (double)low ? low : x >= (double)high ? high : (int64_t)rint(x);
}

/* Integers saturate. bool takes whether x is other than zero, which NaN is. */
static inline void store_scalar(enum data_type type, void *base, int64_t index, double x)
{
    switch (type) {
    case TYPE_F32: ((f32 *)base)[index] = (float)x; break;
    case TYPE_BF16: ((u16 *)base)[index] = bf16_from_float((float)x); break;
    case TYPE_F16: ((u16 *)base)[index] = f16_from_float((float)x); break;
    case TYPE_BOOL: ((u8 *)base)[index] = x != 0; break;
    default: store_wrapped(type, base, index, saturate(type, x));
    }
}

/* Stores to any type. A narrower integer saturates, unless it `wraps`. */
INLINE void store_integer(enum data_type type, void *base, int64_t index, int64_t x, int wraps)
{
    int64_t low = type_lowest(type), high = type_highest(type);
    if (!type_is_integer(type))
        store_scalar(type, base, index, (float)x);
    else if (wraps || type == TYPE_BOOL)
        store_wrapped(type, base, index, x);
    else
        store_wrapped(type, base, index, x < low ? low : x > high ? high : x);
}

/* Rounds toward zero, for a cast to this integer type. As in NumPy on x86, the bytes go through
 * s32, and NaN or a value out of range gives the lowest s32 or s64. */
INLINE int64_t truncate_for(enum data_type type, float x)
{
    if (type == TYPE_S64)
        return fabsf(x) < 0x1p63f ? (int64_t)x : INT64_MIN;
    return fabsf(x) < 0x1p31f ? (int32_t)x : INT32_MIN;
}

/* One element to another type. A cast truncates and wraps; otherwise it rounds and saturates. */
INLINE void convert_scalar(enum data_type src, const void *from, enum data_type dst, void *to,
                           int is_cast)
{
    if (type_is_integer(src))
        store_integer(dst, to, 0, load_integer(src, from, 0), is_cast);
    else if (is_cast && type_is_integer(dst) && dst != TYPE_BOOL)
        store_wrapped(dst, to, 0, truncate_for(dst, (float)load_scalar(src, from, 0)));
    else
        store_scalar(dst, to, 0, load_scalar(src, from, 0));
}
