#include "kernels/product/col2im.h"
#include "kernels/product/gemm.h"

KERNEL(gemm_int8, gemm_params)
{
    gemm_run(p, ctx, item, multiply_int8, 1);
}

KERNEL(col2im_int8, col2im_params)
{
    col2im_run(p, ctx, item, multiply_int8, 1);
}
