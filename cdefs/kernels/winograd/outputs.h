#pragma once
#include "kernels/winograd/tiles.h"

/* Transforms the products into outputs, and stores them. `b` holds the products at the first point,
 * with a row for each tile. */
#define store_outputs BASE_NAME(store_outputs)
void store_outputs(const struct winograd_params *p, const struct context *ctx,
                   const struct block *b, int64_t point_stride);
