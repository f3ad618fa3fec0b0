#pragma once
#include "core.h"

/* Copies a vector of lengths to `checked`, as int64. One outside 0 to `most` is a fault. */
struct lengths_params {
    struct tensor lengths;
    int64_t most;
    struct ref checked;
};
