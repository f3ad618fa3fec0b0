#include "kernels/product/gemm_int8.h"
#include "kernels/product/col2im.h"
#include "kernels/product/gemm.h"

__attribute__((noinline)) void gemm_integers(const struct gemm_params *p, const struct context *ctx,
                                             int64_t item, tile_fn *multiply)
{
    gemm_run(p, ctx, item, multiply, output_block, 1);
}

KERNEL(gemm_int8, gemm_params)
{
    gemm_integers(p, ctx, item, multiply_int8);
}

KERNEL(col2im_int8, col2im_params)
{
    col2im_run(p, ctx, item, multiply_int8, 1);
}
