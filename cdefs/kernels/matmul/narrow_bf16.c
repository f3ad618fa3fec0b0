/* Many rows of bf16 times narrow bf16 weights, whose k are paired up for the dot product. */
#include "kernels/matmul/narrow.h"

/* The region counts pairs of k. */
static void pair_up(const struct matmul_params *p,
                    __attribute__((unused)) const struct context *ctx, const char *weights,
                    struct region r, float *panels)
{
    for (int64_t c = 0, step; c < r.cols; c += VLEN) {
        const int64_t col = r.col + c;
        const char *line = weights + col / NARROW_COLS * p->narrow.panel_bytes + r.k * WORD_LINE;
        float *to = panel_column(panels, r, c, &step);
        for (int64_t k = 0; k < r.depth; k++, line += WORD_LINE, to += step) {
            const u16 *even = (const u16 *)line + col % NARROW_COLS;
            fetch_ahead(line);
            vf32_store(to, (vf32)((vu32)vs32_load_u16(even) |
                                  (vu32)vs32_load_u16(even + NARROW_COLS) << 16));
        }
    }
}

KERNEL(narrow_bf16, matmul_params)
{
    multiply_converting(p, ctx, item, pair_up, multiply_bf16);
}
