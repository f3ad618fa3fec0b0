#pragma once
#include "core.h"

/* Transposes each of `count` matrices of `groups` by `run` elements, which lie end to end. An item
 * is `block` of them. Both sides are at least 2, and an element has 1, 2, 4 or 8 bytes. */
struct shuffle_params {
    struct ref src, dst;
    int64_t count, block, groups, run, element_bytes;
};
