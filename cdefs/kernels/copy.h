/* What the kernels that copy share. */
#pragma once
#include "include/copy.h"
#include "simd.h"

/* Copies or converts `rows` contiguous rows of `n` elements. */
#define move_rows BASE_NAME(move_rows)
void move_rows(const struct conversion *c, const struct context *ctx, char *const *from,
               char *const *to, int64_t rows, int64_t n);

/* Element j of `from[i]` goes to element i of `to[j]`, for `reads` values of j and `writes` of i.
 * `reads` fills at least a segment, and `from` lists at least a vector's worth of rows. */
struct tile {
    char *const *from, *const *to;
    int64_t reads, writes;
};

/* For elements of `size` bytes. */
#define transpose_tile BASE_NAME(transpose_tile)
void transpose_tile(int64_t size, struct tile t, int follows_dst);

INLINE int has_arithmetic(const struct conversion *c)
{
    return c->src_scale.slot || c->src_zero_point.slot || c->dst_scale.slot ||
           c->dst_zero_point.slot;
}

INLINE int converts(const struct conversion *c)
{
    return c->src_type != c->dst_type || has_arithmetic(c);
}

/* Elements change places in the narrower of the two types. */
INLINE int converts_first(const struct conversion *c)
{
    return converts(c) && type_size(c->dst_type) <= type_size(c->src_type);
}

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
