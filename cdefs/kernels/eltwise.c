#include "kernels/eltwise.h"

void eltwise_apply(const struct eltwise *op, float *data, int64_t count)
{
    vf32 alpha = vf32_splat(op->alpha), beta = vf32_splat(op->beta), zero = {0};
    for (int64_t i = 0; i < count; i += VLEN) {
        vf32 x = vf32_load(data + i);
        switch (op->algorithm) {
        case ELTWISE_RELU:
            x = op->alpha == 0 ? vf32_max(zero, x) : vf32_select(x < 0, x * alpha, x);
            break;
        case ELTWISE_CLIP: x = vf32_clamp(x, alpha, beta); break;
        case ELTWISE_LINEAR: x = x * alpha + beta; break;
        }
        vf32_store(data + i, x);
    }
}
