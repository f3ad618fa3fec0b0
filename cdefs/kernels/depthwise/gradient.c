#include "include/depthwise.h"
#include "kernels/product/pixels.h"
#include "simd.h"

/* Sums x * y over `count` pixels, for up to GRADIENT_VECTORS vectors of channels. */
enum { GRADIENT_VECTORS = 4 };

INLINE void add_products(uintptr_t x, uintptr_t x_step, uintptr_t y, uintptr_t y_step,
                         int64_t count, int vectors, int64_t cols, float *sums)
{
    vf32 sum[GRADIENT_VECTORS] = {0};
    for (; count > 0; count--, x += x_step, y += y_step)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sum[v] = vf32_fma(vf32_load_upto((const f32 *)x + v * VLEN, cols),
                              vf32_load_upto((const f32 *)y + v * VLEN, cols), sum[v]);
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        vf32_store_upto(sums + v * VLEN, vf32_load_upto(sums + v * VLEN, cols) + sum[v], cols);
}

KERNEL(depthwise_gradient, depthwise_gradient_params)
{
    const struct window *w = p->src.windows;
    int64_t col = take_digit(&item, ceil_div(p->channels, p->block_cols)) * p->block_cols;
    int64_t cols = min64(p->block_cols, p->channels - col), split = item;
    int64_t taps = w[0].kernel * w[1].kernel * w[2].kernel;
    float *parts = (float *)at(ctx, p->parts) + split * taps * p->channels + col;
    for (int64_t tap = 0; tap < taps; tap++)
        memset(parts + tap * p->channels, 0, (size_t)cols * sizeof(float));

    uintptr_t x_step = (uintptr_t)w[2].stride * (uintptr_t)p->src.strides[4];
    uintptr_t y_step = (uintptr_t)p->gradient.strides[4];
    int64_t end = p->lines * (split + 1) / p->splits;
    for (int64_t line = p->lines * split / p->splits; line < end; line++) {
        uintptr_t x, y;
        struct point corner;
        locate_pixels(&p->src, (uintptr_t)at(ctx, p->src.at), line * w[2].output, 1, &x, &corner);
        locate_pixels(&p->gradient, (uintptr_t)at(ctx, p->gradient.at), line * w[2].output, 1, &y,
                      NULL);
        for (int64_t tap = 0; tap < taps; tap++) {
            struct point point = tap_point(w, tap);
            struct range xs =
                range_inside(corner.x + point.x, w[2].stride, w[2].output, w[2].input);
            if ((uint64_t)(corner.z + point.z) >= (uint64_t)w[0].input ||
                (uint64_t)(corner.y + point.y) >= (uint64_t)w[1].input)
                continue;
            for (int64_t first = xs.first; first < xs.end; first += 1024) {
                uintptr_t xc = x + point_offset(&p->src, point) + (uintptr_t)first * x_step;
                uintptr_t yc = y + (uintptr_t)first * y_step;
                int64_t count = min64(1024, xs.end - first), c = 0;
                float *sums = parts + tap * p->channels;
#define ADD_PRODUCTS(vectors, valid)                                                               \
    add_products(xc + 4 * (uintptr_t)(col + c), x_step, yc + 4 * (uintptr_t)(col + c), y_step,     \
                 count, vectors, valid, sums + c)
                for (; c + GRADIENT_VECTORS * VLEN <= cols; c += GRADIENT_VECTORS * VLEN)
                    ADD_PRODUCTS(GRADIENT_VECTORS, VLEN);
                for (; c < cols; c += VLEN)
                    ADD_PRODUCTS(1, cols - c);
            }
        }
    }
}
