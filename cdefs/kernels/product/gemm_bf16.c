#include "kernels/product/gemm.h"

KERNEL(gemm_bf16, gemm_params)
{
    gemm_run(p, ctx, item, multiply_bf16, 0);
}
