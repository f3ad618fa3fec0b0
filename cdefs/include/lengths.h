#pragma once
#include "core.h"

/* Copies a vector of lengths to `checked`, as int64. One outside 0 to `most` is a fault,
 * whose code is `most` + 1. If `most_at` is present, the s64 there replaces `most`. */
struct lengths_params {
    struct tensor lengths;
    int64_t most;
    struct ref most_at, checked;
};
