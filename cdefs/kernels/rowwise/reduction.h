#pragma once
#include "include/reduction.h"
#include "kernels/rowwise/rows.h"

/* The rows of the source that one row of results reduces. */
struct span {
    int64_t first, count;
};

/* Keeps a stream of rows coming while the lanes of one are joined. */
INLINE void fetch_ahead(const void *from, int bytes)
{
    UNROLLED_FOR (int byte = 0; byte < bytes; byte += 64)
        __builtin_prefetch((const void *)((uintptr_t)from + 1536 + (unsigned)byte));
}

INLINE struct span span_of(const struct reduce_params *p, int64_t row)
{
    int64_t start = p->chunks == 1 ? 0 : take_digit(&row, p->chunks) * p->chunk;
    return (struct span){row * p->length + start, min64(p->chunk, p->length - start)};
}
