#include "include/winograd.h"
#include "kernels/product/tile.h"

/* An item is one vector of columns. */
KERNEL(winograd_line_weights, winograd_line_weights_params)
{
    int64_t col = item * VLEN, panel = col - col % TILE_N, cols = min64(VLEN, p->cols - col);
    int64_t width = min64(TILE_N, ceil_div(p->cols, VLEN) * VLEN - panel);
    int64_t depth = p->runs * p->channels;
    const void *src = at(ctx, p->src);
    f32 *dst = (f32 *)at(ctx, p->dst) + panel * p->points * depth + col - panel;
    for (int64_t run = 0; run < p->runs; run++) {
        const int64_t *offsets = p->offsets + run * p->terms;
        _Alignas(vf32) float terms[WINOGRAD_TERMS][VLEN] = {0};
        for (int64_t channel = 0; channel < p->channels; channel++, dst += width) {
            for (int64_t t = 0; t < p->terms && offsets[t] != INT64_MIN; t++)
                for (int64_t c = 0; c < cols; c++) {
                    int64_t i =
                        offsets[t] + channel * p->channel_stride + (col + c) * p->col_stride;
                    terms[t][c] = p->type == TYPE_F32 ? ((const f32 *)src)[i]
                                                      : (float)load_scalar(p->type, src, i);
                }
            for (int64_t point = 0; point < p->points; point++) {
                vf32 sum = {0};
                for (int64_t t = 0; t < p->terms; t++)
                    sum = vf32_fma(vf32_splat(p->factors[point * p->terms + t]),
                                   vf32_load(terms[t]), sum);
                vf32_store(dst + point * depth * width, sum);
            }
        }
    }
}
