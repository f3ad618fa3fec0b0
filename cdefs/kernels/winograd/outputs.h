#pragma once
#include "kernels/winograd/tiles.h"

/* Takes products to the result. `b` is those at the first point, and its rows are tiles. */
#define store_outputs BASE_NAME(store_outputs)
void store_outputs(const struct winograd_params *p, const struct context *ctx,
                   const struct block *b, int64_t point_stride);
