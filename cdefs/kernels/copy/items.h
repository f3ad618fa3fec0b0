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
    default: call(4);                                                                              \
    }
