#pragma once
#include "include/reduction.h"
#include "kernels/rowwise/rows.h"

/* The rows of the source that one row of results reduces. */
struct span {
    int64_t first, count;
};

INLINE struct span span_of(const struct reduce_params *p, int64_t row)
{
    int64_t start = p->chunks == 1 ? 0 : take_digit(&row, p->chunks) * p->chunk;
    return (struct span){row * p->length + start, min64(p->chunk, p->length - start)};
}
