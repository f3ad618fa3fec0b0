#pragma once
#include "grid.h"

/* Dense rows of `bytes`, which go `offset` bytes into the rows of dst. */
struct concat_part {
    struct ref src;
    int64_t bytes, offset;
};

/* The grid's columns are the parts. */
struct concat_params {
    struct ref dst;
    struct grid grid;
    int64_t row_bytes;
    const struct concat_part *parts;
};
