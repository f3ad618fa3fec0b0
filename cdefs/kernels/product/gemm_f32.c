#include "kernels/product/col2im.h"
#include "kernels/product/gemm.h"

KERNEL(gemm_f32, gemm_params)
{
    gemm_run(p, ctx, item, multiply_f32, output_block, 0);
}

KERNEL(col2im_f32, col2im_params)
{
    col2im_run(p, ctx, item, multiply_f32, 0);
}
