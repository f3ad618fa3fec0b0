#pragma once
#include "include/eltwise.h"
#include "simd.h"

/* In place, on a whole number of vectors. */
#define eltwise_apply BASE_NAME(eltwise_apply)
void eltwise_apply(const struct eltwise *op, float *data, int64_t count);
