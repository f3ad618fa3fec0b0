/* PReLU's backward pass. At zero, the slope is the weight. */
#include "include/prelu.h"
#include "kernels/rowwise/cursor.h"

INLINE void backward_rows(int has_terms, const struct row_walk *w, const struct context *ctx,
                          int64_t item)
{
    int weights_vary = w->operands[2].col_stride != 0;
    FOR_ROWS (c, w, ctx, item, 4 + has_terms) {
        const f32 *src = (const f32 *)c.at[1], *weights = (const f32 *)c.at[2];
        const f32 *diff_dst = (const f32 *)c.at[3];
        f32 *diff_src = (f32 *)c.at[0], *terms = (f32 *)c.at[4];
        vf32 same_weight = vf32_splat(*weights);
        FOR_VECTORS(0, c.cols, {
            vf32 x = vf32_load_upto(src + i, n), diff = vf32_load_upto(diff_dst + i, n);
            vf32 weight = weights_vary ? vf32_load_upto(weights + i, n) : same_weight;
            vf32_store_upto(diff_src + i, vf32_select(x > 0, diff, diff * weight), n);
            if (has_terms)
                vf32_store_upto(terms + i, vf32_select(x > 0, (vf32){0}, diff * x), n);
        });
    }
}

KERNEL(prelu_backward, prelu_backward_params)
{
    if (p->has_terms)
        backward_rows(1, &p->walk, ctx, item);
    else
        backward_rows(0, &p->walk, ctx, item);
}
