#include "kernels/winograd/winograd.h"
#include "kernels/winograd/inputs.h"
#include "kernels/winograd/outputs.h"

/* The products at one point, for one panel. */
INLINE void multiply_point(tile_fn *multiply, const struct winograd_params *p, struct tile *t,
                           const float *weights, const float *next, int64_t point_offset,
                           int64_t rows, int64_t vectors)
{
    int64_t offset, depth = p->depth;
    t->offsets = &offset;
    t->adds[0] = (struct rows){NULL, t->out_stride};
    for (int64_t kd = 0; kd < p->src.windows[0].kernel; kd++)
        for (int64_t k = 0; k < depth; k += p->block_depth) {
            int64_t skipped = (kd * depth + k) * vectors * VLEN;
            offset = 4 * (point_offset + kd * padded_depth(p) + k);
            t->depth = min64(p->block_depth, depth - k);
            t->weights = weights + skipped;
            t->prefetch = (uintptr_t)next + (uintptr_t)(4 * skipped);
            t->prefetch_bytes = 4 * t->depth * vectors * VLEN;
            multiply(t, rows, vectors);
            t->adds[0].data = t->out;
        }
}

void winograd_run(const struct winograd_params *p, const struct context *ctx, int64_t item,
                  tile_fn *multiply)
{
    struct share s = share_of(&p->blocking, item);
    int64_t points = (p->m + 2) * (p->m + 2), depth = p->src.windows[0].kernel * p->depth;
    const float *weights = at(ctx, p->weights);
    float *inputs = at(ctx, p->inputs), *products = at(ctx, p->products);
    if (p->inputs.slot == SLOT_LOCAL)
        transform_rows(p, ctx, s.row, s.rows, inputs);
    else
        inputs += s.row * p->row_stride;

    uintptr_t rows[MAX_BLOCK_ROWS];
    for (int64_t r = 0; r < s.rows; r++)
        rows[r] = (uintptr_t)(inputs + r * p->row_stride);
    struct tile t = {.rows = rows, .taps = 1, .step = 4, .out_stride = p->pass_cols};
    int64_t product_stride = (ceil_div(s.rows * p->pass_cols, 16) | 1) * 16;

    for (int64_t col = s.col, end = s.col + s.cols; col < end; col += p->pass_cols) {
        int64_t cols = min64(p->pass_cols, end - col);
        for (int64_t point = 0; point < points; point++)
            for (int64_t c = 0; c < cols; c += TILE_N) {
                int64_t vectors = ceil_div(min64(TILE_N, cols - c), VLEN);
                const float *panel =
                    weights + ((col + c) * points + point * vectors * VLEN) * depth;
                /* The weights that are needed next: this panel at the next point, or after the last
                 * point, those of the next pass. */
                int64_t ahead = point + 1 < points ? vectors * VLEN
                                                   : p->pass_cols * points - point * vectors * VLEN;
                t.out = products + point * product_stride + c;
                multiply_point(multiply, p, &t, panel,
                               (const float *)((uintptr_t)panel + (uintptr_t)(4 * ahead * depth)),
                               point * p->point_stride, s.rows, vectors);
            }
        struct block b = {products, p->pass_cols, s.row, s.rows, col, cols};
        store_outputs(p, ctx, &b, product_stride);
    }
}

KERNEL(winograd, winograd_params)
{
    winograd_run(p, ctx, item, multiply_f32);
}
