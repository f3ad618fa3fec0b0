#pragma once
#include "include/gemm.h"
#include "kernels/product/tile.h"

/* One item, with a tile for the job's words. */
#define gemm_integers ISA_NAME(gemm_integers)
void gemm_integers(const struct gemm_params *p, const struct context *ctx, int64_t item,
                   tile_fn *multiply);
