/* Winograd's algorithm along one axis: the counterparts of transform_rows and store_outputs. */
#pragma once
#include "kernels/winograd/tiles.h"

#define transform_line_rows BASE_NAME(transform_line_rows)
void transform_line_rows(const struct winograd_params *p, const struct context *ctx, int64_t first,
                         int64_t rows, float *dst);

#define store_line_outputs BASE_NAME(store_line_outputs)
void store_line_outputs(const struct winograd_params *p, const struct context *ctx,
                        const struct block *b, int64_t point_stride);
