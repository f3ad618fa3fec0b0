/* A few rows times plain weights. The weights are read once, in the order in which they lie. */
#include "include/matmul.h"
#include "kernels/product/zero_points.h"

enum { STREAMS = 4 };

struct product {
    const f32 *src;
    const char *weights;
    int64_t src_stride, weights_stride, depth;
    struct block sums;
};

/* Rows of the weights are contiguous: adds STREAMS of them at a time to each row of sums. */
INLINE void add_rows(enum data_type type, struct product g, int64_t k, int streams)
{
    const char *w = g.weights + k * g.weights_stride;
    for (int64_t r = 0; r < g.sums.rows; r++) {
        vf32 x[STREAMS];
        UNROLLED_FOR (int i = 0; i < streams; i++)
            x[i] = vf32_splat(g.src[r * g.src_stride + k + i]);
        float *sums = g.sums.data + r * g.sums.stride;
#define ADD_VECTOR(count)                                                                          \
    vf32 sum = vf32_load(sums + c);                                                                \
    UNROLLED_FOR (int i = 0; i < streams; i++)                                                     \
        sum = vf32_fma(                                                                            \
            x[i], vf32_load_as_upto(type, w + i * g.weights_stride + c * type_size(type), count),  \
            sum);                                                                                  \
    vf32_store(sums + c, sum)
        int64_t c = 0;
        for (; c + VLEN <= g.sums.cols; c += VLEN) {
            if (r == 0)
                UNROLLED_FOR (int i = 0; i < streams; i++)
                    __builtin_prefetch(w + (STREAMS + i) * g.weights_stride + c * type_size(type));
            ADD_VECTOR(VLEN);
        }
        if (c < g.sums.cols) {
            ADD_VECTOR(g.sums.cols - c);
        }
    }
}

INLINE void by_rows(enum data_type type, struct product g)
{
    int64_t k = 0;
    for (; k + STREAMS <= g.depth; k += STREAMS)
        add_rows(type, g, k, STREAMS);
    if (g.depth - k == 3)
        add_rows(type, g, k, 3);
    else
        for (; k < g.depth; k++)
            add_rows(type, g, k, 1);
}

/* Columns of the weights are contiguous: dot products of `height` rows with STREAMS columns. */
INLINE void dot_columns(enum data_type type, struct product g, int64_t r, int height, int64_t c)
{
    const char *w[STREAMS];
    vf32 sum[2][STREAMS] = {0};
    UNROLLED_FOR (int i = 0; i < STREAMS; i++)
        w[i] = g.weights + min64(c + i, g.sums.cols - 1) * g.weights_stride;
#define DOT_VECTOR(count)                                                                          \
    UNROLLED_FOR (int i = 0; i < STREAMS; i++) {                                                   \
        vf32 y = vf32_load_as_upto(type, w[i] + k * type_size(type), count);                       \
        UNROLLED_FOR (int m = 0; m < height; m++)                                                  \
            sum[m][i] =                                                                            \
                vf32_fma(vf32_load_upto(g.src + (r + m) * g.src_stride + k, count), y, sum[m][i]); \
    }
    int64_t k = 0;
    for (; k + VLEN <= g.depth; k += VLEN)
        DOT_VECTOR(VLEN)
    if (k < g.depth)
        DOT_VECTOR(g.depth - k)
    UNROLLED_FOR (int m = 0; m < height; m++)
        UNROLLED_FOR (int i = 0; i < STREAMS; i++)
            g.sums.data[(r + m) * g.sums.stride + c + i] = vf32_sum(sum[m][i]);
}

INLINE void by_columns(enum data_type type, struct product g)
{
    for (int64_t c = 0; c < g.sums.cols; c += STREAMS) {
        int64_t r = 0;
        for (; r + 2 <= g.sums.rows; r += 2)
            dot_columns(type, g, r, 2, c);
        if (r < g.sums.rows)
            dot_columns(type, g, r, 1, c);
    }
}

INLINE void multiply_as(enum data_type type, int contiguous_rows, const struct product *g)
{
    if (contiguous_rows)
        by_rows(type, *g);
    else
        by_columns(type, *g);
}

/* Widens a block of the source to f32. A row of ones after it gives each column's sum. */
static void load_source(const struct gemv_params *p, const char *src, int64_t depth, float *rows)
{
    for (int64_t r = 0; r < p->rows; r++, rows += p->block_depth)
        for (int64_t k = 0; k < depth; k += VLEN) {
            const char *from = src + r * p->src.row_stride + k * p->src.col_stride;
            vf32_store(rows + k, vf32_load_as_upto(p->src.type, from, depth - k));
        }
    for (int64_t k = 0; p->output.src_zero_point && k < depth; k += VLEN)
        vf32_store(rows + k, vf32_splat(1));
}

static void take_zero_points(const struct gemv_params *p, const struct context *ctx, struct block b)
{
    const float *weight_sums = b.data + b.rows * b.stride;
    for (int64_t r = 0; r < b.rows; r++, b.data += b.stride) {
        uint32_t z = source_zero_point(&p->output, ctx, b.row + r, 0);
        for (int64_t c = 0; c < b.cols; c += VLEN)
            vs32_store(b.data + c,
                       (vs32)((vu32)vs32_load(b.data + c) - z * (vu32)vs32_load(weight_sums + c)));
    }
}

KERNEL(gemv, gemv_params)
{
    int64_t col = take_digit(&item, ceil_div(p->cols, p->block_cols)) * p->block_cols;
    int64_t cols = min64(p->block_cols, p->cols - col), first_row = item * p->rows;
    int64_t matrix = take_digit(&item, p->matrices), first = item * p->split_depth;
    int64_t end = min64(first + p->split_depth, p->depth);
    int64_t rows = p->rows + (p->output.src_zero_point != 0);
    int64_t stride = ceil_div(cols, VLEN) * VLEN, count = rows * stride;
    int integer = p->weights.type == TYPE_S8;
    const char *src = at(ctx, p->src.at), *weights = at(ctx, p->weights.at);
    src += strided_offset(matrix, p->batch_rank, p->batch_dims, p->src.batch_strides);
    weights += strided_offset(matrix, p->batch_rank, p->batch_dims, p->weights.batch_strides) +
               col * p->weights.col_stride;

    struct block total = {at(ctx, p->sums), stride, first_row, p->rows, col, cols};
    struct product g = {.weights_stride =
                            p->by_rows ? p->weights.row_stride : p->weights.col_stride,
                        .sums = {NULL, stride, 0, rows, 0, cols}};
    memset(total.data, 0, (size_t)count * sizeof(float));
    for (int64_t k = first; k < end; k += p->block_depth) {
        g.weights = weights + k * p->weights.row_stride;
        g.depth = min64(p->block_depth, end - k);
        g.src = (const f32 *)(src + k * p->src.col_stride);
        g.src_stride = p->src.row_stride / 4;
        if (p->src.type != TYPE_F32) {
            load_source(p, (const char *)g.src, g.depth, at(ctx, p->widened));
            g.src = at(ctx, p->widened);
            g.src_stride = p->block_depth;
        }
        /* The first block of floats is summed in the total's own place. */
        int64_t added = integer || k > first ? count : 0;
        g.sums.data = total.data + added;
        memset(g.sums.data, 0, (size_t)added * sizeof(float));
        switch (p->weights.type) {
        case TYPE_F32: multiply_as(TYPE_F32, p->by_rows, &g); break;
        case TYPE_BF16: multiply_as(TYPE_BF16, p->by_rows, &g); break;
        case TYPE_F16: multiply_as(TYPE_F16, p->by_rows, &g); break;
        case TYPE_S8: multiply_as(TYPE_S8, p->by_rows, &g); break;
        default: unknown_type();
        }
        for (int64_t i = 0; i < added; i += VLEN) {
            vf32 sum = vf32_load(total.data + i), part = vf32_load(g.sums.data + i);
            vf32_store(total.data + i,
                       integer ? (vf32)((vs32)sum + vf32_round_to_s32(part)) : sum + part);
        }
    }
    if (p->output.src_zero_point)
        take_zero_points(p, ctx, total);
    output_block(&p->output, ctx, &total, integer);
}
