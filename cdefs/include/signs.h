#pragma once
#include "eltwise.h"

/* abs, neg, or relu with no slope, on `count` contiguous bf16 or f16, `block` to an item. */
struct signs_params {
    enum eltwise_algorithm algorithm;
    enum data_type type;
    struct ref src, dst;
    int64_t count, block;
};
