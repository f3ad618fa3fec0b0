#pragma once
#include "kernels/winograd/tiles.h"

/* One item, with the tile for the source's type. */
#define winograd_run BASE_NAME(winograd_run)
void winograd_run(const struct winograd_params *p, const struct context *ctx, int64_t item,
                  tile_fn *multiply);
