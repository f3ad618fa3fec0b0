/* Finds an item's part of a copy. */
#pragma once
#include "include/copy.h"
#include "simd.h"

/* Takes this axis's digit off an item. Returns the piece's length, and its start in `first`. */
INLINE int64_t take_piece(int64_t *item, const struct copy_split *split, int64_t *first)
{
    int64_t index = split->count > 1 ? take_digit(item, split->count) : 0;
    *first = index * split->block;
    return index == split->count - 1 ? split->size - *first : split->block;
}

INLINE char *src_at(const struct context *ctx, struct ref src, const struct copy_axes *a, int64_t i)
{
    return (char *)at(ctx, src) + strided_offset(i, a->rank, a->dims, a->src_strides);
}

INLINE char *dst_at(const struct context *ctx, struct ref dst, const struct copy_axes *a, int64_t i)
{
    return (char *)at(ctx, dst) + strided_offset(i, a->rank, a->dims, a->dst_strides);
}

/* Expands `call(S)` with S the constant that equals an element's `size`. */
#define FOR_SIZE(size, call)                                                                       \
    switch (size) {                                                                                \
    case 1: call(1); break;                                                                        \
    case 2: call(2); break;                                                                        \
    case 4: call(4); break;                                                                        \
    case 8: call(8); break;                                                                        \
    default: unknown_type();                                                                       \
    }

/* memcpy, with no call. */
INLINE void copy_run(char *to, const char *from, int64_t bytes)
{
    if (bytes < VBYTES) {
        copy_short(to, from, bytes);
        return;
    }
    int64_t i = 0;
    for (; i + 2 * VBYTES <= bytes; i += 2 * VBYTES) {
        vs32 a = vs32_load(from + i), b = vs32_load(from + i + VBYTES);
        vs32_store(to + i, a);
        vs32_store(to + i + VBYTES, b);
    }
    if (i + VBYTES < bytes)
        vs32_store(to + i, vs32_load(from + i));
    if (i < bytes)
        vs32_store(to + bytes - VBYTES, vs32_load(from + bytes - VBYTES));
}
