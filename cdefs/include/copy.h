#pragma once
#include "core.h"

/* Blocked layouts split axes, so a copy may have more than a tensor does. */
enum { MAX_COPY_DIMS = 24 };

/* Moves elements of `size` bytes unchanged. Strides count elements; an item is `block` of the
 * last axis. */
struct copy_params {
    struct ref src, dst;
    int rank, size;
    int64_t block, dims[MAX_COPY_DIMS], src_strides[MAX_COPY_DIMS], dst_strides[MAX_COPY_DIMS];
};

struct zero_params {
    struct ref dst;
    int64_t bytes, block;
};
