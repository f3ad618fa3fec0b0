/* f32 products with at most a few columns and short sums, where a tile would be mostly overhead.
 * An item takes many rows, of one matrix or of many. */
#include "kernels/matmul/matmul.h"

enum { ROWS = 4 };

/* Some rows of one matrix. The strides of the factors count bytes. */
struct product {
    const char *src, *weights;
    f32 *out;
    int64_t src_stride, k_stride, n_stride, out_stride, depth, cols;
};

/* The weights' rows are contiguous: each row of the result is a vector. */
INLINE void add_rows(int rows, const struct product *g)
{
    for (int64_t c = 0; c < g->cols; c += VLEN) {
        vf32 sum[ROWS] = {0};
        int count = (int)min64(VLEN, g->cols - c);
        for (int64_t k = 0; k < g->depth; k++) {
            vf32 w = vf32_load_first((const f32 *)(g->weights + k * g->k_stride) + c, count);
            UNROLLED_FOR (int r = 0; r < rows; r++)
                ACCUMULATE(sum[r], vf32_splat(((const f32 *)(g->src + r * g->src_stride))[k]), w);
        }
        UNROLLED_FOR (int r = 0; r < rows; r++)
            vf32_store_first(g->out + r * g->out_stride + c, sum[r], count);
    }
}

/* The weights' columns are contiguous: each element of the result is a dot product. */
INLINE void dot_rows(int rows, const struct product *g)
{
    for (int64_t c = 0; c < g->cols; c++) {
        const f32 *w = (const f32 *)(g->weights + c * g->n_stride);
        vf32 sum[ROWS] = {0};
#define ADD_VECTOR(count)                                                                          \
    UNROLLED_FOR (int r = 0; r < rows; r++)                                                        \
    ACCUMULATE(sum[r], vf32_load_upto((const f32 *)(g->src + r * g->src_stride) + k, count),       \
               vf32_load_upto(w + k, count))
        int64_t k = 0;
        for (; k + VLEN <= g->depth; k += VLEN)
            ADD_VECTOR(VLEN);
        if (k < g->depth)
            ADD_VECTOR(g->depth - k);
        UNROLLED_FOR (int r = 0; r < rows; r++)
            g->out[r * g->out_stride + c] = vf32_sum(sum[r]);
    }
}

INLINE void multiply_rows(int rows, struct product *g)
{
    if (g->k_stride == 4)
        dot_rows(rows, g);
    else
        add_rows(rows, g);
    g->src += rows * g->src_stride;
    g->out += rows * g->out_stride;
}

KERNEL(small_gemm, matmul_params)
{
    struct share s = share_of(&p->blocking, item);
    int64_t first = s.batch * p->block_matrices;
    int64_t end = min64(first + p->block_matrices, p->matrices);
    struct block b = {at(ctx, p->sums),
                      ceil_div(s.cols, VLEN) * VLEN,
                      first * p->blocking.rows + s.row,
                      (end - first) * s.rows,
                      0,
                      s.cols};
    struct product g = {.out = b.data,
                        .src_stride = p->src.row_stride,
                        .k_stride = p->weights.row_stride,
                        .n_stride = p->weights.col_stride,
                        .out_stride = p->is_direct ? s.cols : b.stride,
                        .depth = p->depth,
                        .cols = s.cols};
    if (p->is_direct)
        g.out = (f32 *)operand_at(&p->output.epilogue, ctx, 0, b.row, 0);
    else
        memset(b.data, 0, (size_t)(b.rows * b.stride) * sizeof(float));
    for (int64_t matrix = first; matrix < end; matrix++) {
        g.src = matrix_at(p, ctx, &p->src, matrix) + s.row * g.src_stride;
        g.weights = matrix_at(p, ctx, &p->weights, matrix);
        int64_t left = s.rows;
        for (; left >= ROWS; left -= ROWS)
            multiply_rows(ROWS, &g);
        if (left & 2)
            multiply_rows(2, &g);
        if (left & 1)
            multiply_rows(1, &g);
    }
    if (!p->is_direct)
        output_block(&p->output, ctx, &b, 0);
}
