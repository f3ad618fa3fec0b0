/* The adjoint with strides of 2, in one pass. In the padded result, the 2 x 2 cell (i, j) sums the
 * source pixels (i - a, j - b), each times the 2 x 2 taps from (2a, 2b) on. */
#include "include/depthwise_adjoint.h"
#include "kernels/product/pixels.h"
#include "kernels/rowwise/rows.h"

/* Along one axis: the values of a or b whose pixels exist, and which of the cell's results do. */
struct reach {
    struct range pixels, results;
};

INLINE struct reach reach_of(const struct window *w, int64_t cell)
{
    return (struct reach){
        {max64(0, cell - w->output + 1), min64(cell + 1, (w->kernel + 1) / 2)},
        {max64(0, w->before - 2 * cell), min64(2, w->input + w->before - 2 * cell)}};
}

INLINE int is_whole(struct reach r)
{
    return r.pixels.first == 0 && r.pixels.end == 2 && r.results.first == 0 && r.results.end == 2;
}

INLINE void fill_cell(const struct depthwise_adjoint_params *p, int64_t height, int64_t width,
                      struct reach ys, struct reach xs, uintptr_t src, const f32 *weights,
                      const f32 *bias, uintptr_t dst)
{
    int64_t channels = p->src.channels;
    uintptr_t src_row = (uintptr_t)p->src.strides[3], src_col = (uintptr_t)p->src.strides[4];
    uintptr_t dst_row = (uintptr_t)p->dst.strides[3], dst_col = (uintptr_t)p->dst.strides[4];
    FOR_VECTORS(0, channels, {
        vf32 start = bias ? vf32_load_upto(bias + i, n) : (vf32){0};
        vf32 sums[4] = {start, start, start, start};
        _Pragma("GCC unroll 2") for (int64_t a = ys.pixels.first; a < ys.pixels.end; a++)
            _Pragma("GCC unroll 2") for (int64_t b = xs.pixels.first; b < xs.pixels.end; b++)
        {
            uintptr_t pixel = src - (uintptr_t)a * src_row - (uintptr_t)b * src_col;
            vf32 x = vf32_load_upto((const f32 *)pixel + i, n);
            UNROLLED_FOR (int k = 0; k < 4; k++)
                if (2 * a + k / 2 < height && 2 * b + k % 2 < width) {
                    int64_t tap = (2 * a + k / 2) * width + 2 * b + k % 2;
                    sums[k] = vf32_fma(x, vf32_load_upto(weights + tap * channels + i, n), sums[k]);
                }
        }
        UNROLLED_FOR (int k = 0; k < 4; k++)
            if (k / 2 >= ys.results.first && k / 2 < ys.results.end && k % 2 >= xs.results.first &&
                k % 2 < xs.results.end)
                vf32_store_upto(
                    (f32 *)(dst + (unsigned)(k / 2) * dst_row + (unsigned)(k % 2) * dst_col) + i,
                    sums[k], n);
    });
}

/* An item is one row of cells. */
KERNEL(depthwise_adjoint, depthwise_adjoint_params)
{
    const struct window *h = &p->src.windows[1], *w = h + 1;
    const struct reach whole = {{0, 2}, {0, 2}};
    const f32 *weights = at(ctx, p->weights), *bias = at(ctx, p->bias);
    int64_t i = h->before / 2 + take_digit(&item, p->cell_rows);
    struct reach ys = reach_of(h, i);
    for (int64_t j = w->before / 2; 2 * j < w->input + w->before; j++) {
        struct reach xs = reach_of(w, j);
        uintptr_t src = (uintptr_t)at(ctx, p->src.at) + (uintptr_t)(item * p->src.strides[0]) +
                        point_offset(&p->src, (struct point){0, i, j});
        uintptr_t dst =
            (uintptr_t)at(ctx, p->dst.at) + (uintptr_t)(item * p->dst.strides[0]) +
            point_offset(&p->dst, (struct point){0, 2 * i - h->before, 2 * j - w->before});
        if (h->kernel == 3 && w->kernel == 3 && is_whole(ys) && is_whole(xs))
            fill_cell(p, 3, 3, whole, whole, src, weights, bias, dst);
        else
            fill_cell(p, h->kernel, w->kernel, ys, xs, src, weights, bias, dst);
    }
}
