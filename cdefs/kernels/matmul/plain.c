/* Products with plain weights that are too small, or used too few times, to repay packing them. */
#include "kernels/matmul/matmul.h"

INLINE void copy_rows(enum data_type type, const char *from, int64_t stride, struct region r,
                      float *panels)
{
    const int64_t size = type_size(type), whole = r.cols - r.cols % TILE_N;
    int64_t step;
    float *last = panel_column(panels, r, whole, &step);
    for (int64_t k = 0; k < r.depth; k++, from += stride) {
        for (int64_t c = 0; c < whole; c += TILE_N) {
            __builtin_prefetch(
                (const void *)((uintptr_t)from + (uintptr_t)(6 * stride + c * size)));
            UNROLLED_FOR (int v = 0; v < TILE_N; v += VLEN)
                vf32_store(panels + c * r.depth + k * TILE_N + v,
                           vf32_load_as(type, from + (c + v) * size));
        }
        for (int64_t c = whole; c < r.cols; c += VLEN)
            vf32_store(last + k * step + c - whole,
                       vf32_load_as_upto(type, from + c * size, r.cols - c));
    }
}

/* Transposes `depth` elements of VLEN columns. */
INLINE void copy_square(enum data_type type, const char *const from[VLEN], int64_t k, int64_t depth,
                        float *to, int64_t step)
{
    vf32 square[VLEN];
    UNROLLED_FOR (int i = 0; i < VLEN; i++)
        square[i] = vf32_load_as_upto(type, from[i] + k * type_size(type), depth);
    vf32_transpose(square);
    UNROLLED_FOR (int i = 0; i < VLEN; i++)
        if (i < depth)
            vf32_store(to + (k + i) * step, square[i]);
}

INLINE void copy_columns(enum data_type type, const char *from, int64_t stride, struct region r,
                         float *panels)
{
    for (int64_t c = 0, step; c < r.cols; c += VLEN) {
        const char *columns[VLEN];
        UNROLLED_FOR (int i = 0; i < VLEN; i++)
            columns[i] = from + min64(c + i, r.cols - 1) * stride;
        float *to = panel_column(panels, r, c, &step);
        int64_t k = 0;
        for (; k + VLEN <= r.depth; k += VLEN)
            copy_square(type, columns, k, VLEN, to, step);
        if (k < r.depth)
            copy_square(type, columns, k, r.depth - k, to, step);
    }
}

static void copy_panels(const struct matmul_params *p,
                        __attribute__((unused)) const struct context *ctx, const char *weights,
                        struct region r, float *panels)
{
    const struct matrix *w = &p->weights;
    weights += r.k * w->row_stride + r.col * w->col_stride;
#define COPY(type)                                                                                 \
    (w->col_stride == type_size(type) ? copy_rows(type, weights, w->row_stride, r, panels)         \
                                      : copy_columns(type, weights, w->col_stride, r, panels))
    if (w->type == TYPE_F32)
        COPY(TYPE_F32);
    else if (w->type == TYPE_BF16)
        COPY(TYPE_BF16);
    else
        COPY(TYPE_F16);
}

/* The weights have contiguous rows or columns. */
KERNEL(plain_gemm, matmul_params)
{
    multiply_converting(p, ctx, item, copy_panels, multiply_f32);
}
