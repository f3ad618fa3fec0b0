/* What kernels and references share: how one is defined, and how it finds its data. */
#pragma once
#include "data_types.h"
#include "runtime.h"
#include <math.h>
#include <stddef.h>
#include <string.h>

#define PASTE_(a, b) a##_##b
#define PASTE(a, b) PASTE_(a, b)
#define ISA_NAME(name) PASTE(name, ISA)
/* For a function that several kernel files share. An extension borrows it from its base. */
#define BASE_NAME(name) PASTE(name, ISA_BASE)

#ifndef UNROLL
#ifdef __clang__
/* A loop that clang cannot unroll is slower, but still right, so it does not stop a build. */
#pragma clang diagnostic warning "-Wpass-failed"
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
