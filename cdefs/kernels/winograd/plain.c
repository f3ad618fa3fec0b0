/* Winograd's product with plain weights, whose transforms never leave the cache. */
#include "include/winograd_training.h"
#include "kernels/product/tile.h"
#include "kernels/winograd/outputs.h"
#include "kernels/winograd/weights.h"

enum { POINTS = 36 };

/* An item has at most TILE_N columns. */
KERNEL(winograd_plain, winograd_plain_params)
{
    const struct winograd_params *q = &p->product;
    struct share s = share_of(&q->blocking, item);
    float *panel = at(ctx, p->panel), *products = at(ctx, q->products);
    uintptr_t rows[MAX_BLOCK_ROWS];
    for (int64_t r = 0; r < s.rows; r++)
        rows[r] = (uintptr_t)((const float *)at(ctx, q->inputs) + (s.row + r) * q->row_stride);
    int64_t offset, vectors = ceil_div(s.cols, VLEN), width = vectors * VLEN;
    int64_t product_stride = spaced(s.rows * width);
    int64_t panel_stride = WINOGRAD_SLICE * width + 16;
    struct tile t = {.rows = rows, .offsets = &offset, .taps = 1, .step = 4, .out_stride = width};

    for (int64_t k = 0; k < q->depth; k += WINOGRAD_SLICE) {
        t.depth = min64(WINOGRAD_SLICE, q->depth - k);
        for (int64_t c = 0; c < s.cols; c += VLEN)
            transform_filters(&p->weights, ctx, (struct filters){s.col + c, 0, k, t.depth},
                              panel + c, width, panel_stride);
        for (int64_t point = 0; point < POINTS; point++) {
            offset = 4 * (point * q->point_stride + k);
            t.weights = panel + point * panel_stride;
            t.out = products + point * product_stride;
            t.adds[0] = (struct rows){k ? t.out : NULL, width};
            multiply_f32(&t, s.rows, vectors);
        }
    }
    struct block b = {products, width, s.row, s.rows, s.col, s.cols};
    store_outputs(q, ctx, &b, product_stride);
}
