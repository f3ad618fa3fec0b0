#pragma once
#include "simd.h"

/* Element j of `from[i]` goes to element i of `to[j]`, for `reads` values of j and `writes` of i.
 * `reads` fills at least a segment, and `from` lists at least a vector's worth of rows. */
struct tile {
    char *const *from, *const *to;
    int64_t reads, writes;
};

/* For elements of `size` bytes. */
#define transpose_tile BASE_NAME(transpose_tile)
void transpose_tile(int64_t size, struct tile t, int follows_dst);
