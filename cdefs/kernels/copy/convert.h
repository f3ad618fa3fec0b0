/* Moves contiguous rows from one type to another. */
#pragma once
#include "include/copy.h"
#include "simd.h"

/* Copies or converts `rows` contiguous rows of `n` elements. */
#define move_rows BASE_NAME(move_rows)
void move_rows(const struct conversion *c, const struct context *ctx, char *const *from,
               char *const *to, int64_t rows, int64_t n);

/* `n` contiguous elements: between integers; between s64 and f32; or a cast from f32. */
#define convert_integers BASE_NAME(convert_integers)
void convert_integers(enum data_type src, enum data_type dst, int is_cast, const void *from,
                      void *to, int64_t n);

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
