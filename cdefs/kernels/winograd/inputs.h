#pragma once
#include "kernels/winograd/tiles.h"

/* Transforms the source under `rows` tiles from `first` on. */
#define transform_rows BASE_NAME(transform_rows)
void transform_rows(const struct winograd_params *p, const struct context *ctx, int64_t first,
                    int64_t rows, float *dst);
