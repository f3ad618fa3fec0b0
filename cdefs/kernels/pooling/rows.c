/* Pooling in f32 lanes for channels-first tensors, with a vector along contiguous rows. */
#include "kernels/pooling/overflow.h"

/* `vectors` whole vectors, or one with `n` lanes in use, each reduced over `count` rows. */
INLINE void reduce_down(enum data_type type, int is_max, int vectors, int64_t n, const char *src,
                        const int64_t *offsets, int64_t count, const struct coding *coding,
                        float *line)
{
    vf32 acc[4];
    int64_t step = VLEN * type_size(type);
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        acc[v] = load_taps(type, src + v * step, n, coding);
    for (int64_t t = 1; t < count; t++)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            acc[v] =
                pool_step(is_max, acc[v], load_taps(type, src + offsets[t] + v * step, n, coding));
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        vf32_store_upto(line + v * VLEN, acc[v], n);
}

INLINE void reduce_line(enum data_type type, int is_max, const char *src, int64_t width,
                        const int64_t *offsets, int64_t count, const struct coding *coding,
                        float *line)
{
    int64_t x = 0, size = type_size(type);
    if (width < VLEN) {
        reduce_down(type, is_max, 1, width, src, offsets, count, coding, line);
        return;
    }
    for (; x + 4 * VLEN <= width; x += 4 * VLEN)
        reduce_down(type, is_max, 4, VLEN, src + x * size, offsets, count, coding, line + x);
    for (; x < width; x += VLEN) {
        x = min64(x, width - VLEN);
        reduce_down(type, is_max, 1, VLEN, src + x * size, offsets, count, coding, line + x);
    }
}

/* Some rows of one plane of outputs, from column `col` on. */
struct patch {
    const char *src;
    int64_t row, rows, col, cols;
    float *lines, *row_divisors, *col_divisors;
};

/* For each row of outputs, a padded line of the input reduced over depth and height. */
INLINE void fill_lines(enum data_type type, int is_max, const struct pooling_params *p,
                       struct patch patch, const struct coding *coding)
{
    const struct window *w = p->windows;
    const int64_t *strides = p->src.strides;
    int64_t size = type_size(type), line = p->line, offsets[POOLING_TAPS];
    int64_t origin = patch.col * w[2].stride - w[2].before, first = max64(origin, 0);
    int64_t span = (patch.cols - 1) * w[2].stride + (w[2].kernel - 1) * w[2].dilation + 1;
    int64_t width = min64(origin + span, input_end(&w[2])) - first;
    int64_t od = patch.row, oh = take_digit(&od, w[1].output), listed = -1;
    struct taps depth = taps_of(p, 0, od);
    for (int64_t r = 0; r < patch.rows; r++, oh++, patch.lines += line) {
        if (oh == w[1].output)
            oh = 0, depth = taps_of(p, 0, ++od), listed = -1;
        struct taps height = taps_of(p, 1, oh);
        int64_t count = width > 0 ? depth.count * height.count : 0;
        if (height.count != listed)
            for (int64_t z = 0, t = 0; z < depth.count; z++)
                for (int64_t y = 0; y < height.count; y++)
                    offsets[t++] =
                        (z * w[0].dilation * strides[2] + y * w[1].dilation * strides[3]) * size;
        listed = height.count;
        patch.row_divisors[r] = (float)(depth.divisor * height.divisor);
        int64_t x = 0;
        for (; count && x < first - origin; x += VLEN)
            vf32_store(patch.lines + x, pool_start(is_max));
        for (x = count ? (first - origin + width) / VLEN * VLEN : 0; x < line; x += VLEN)
            vf32_store(patch.lines + x, pool_start(is_max));
        if (count) {
            int64_t start = depth.start * strides[2] + height.start * strides[3] + first;
            reduce_line(type, is_max, patch.src + start * size, width, offsets, count, coding,
                        patch.lines + first - origin);
        }
    }
}

/* Reduces along each line at every position, and keeps one position in `stride`. */
INLINE void reduce_across(int is_max, int64_t kernel, int64_t stride,
                          const struct pooling_params *p, struct patch patch, float size, f32 *out,
                          int64_t out_stride)
{
    int64_t dilation = p->windows[2].dilation, line = p->line;
    vs32 position = vs32_iota() * (int32_t)stride, lane = position & (VLEN - 1);
    for (int64_t c = 0; c < patch.cols; c += VLEN) {
        vf32 divisors = is_max ? (vf32){0} : vf32_load(patch.col_divisors + c);
        for (int64_t r = 0; r < patch.rows; r++) {
            const float *from = patch.lines + r * line + c * stride;
            vf32 result = {0};
            for (int j = 0; j < stride; j++, from += VLEN) {
                vf32 x = vf32_load(from);
                for (int64_t k = 1; k < kernel; k++)
                    x = pool_step(is_max, x, vf32_load(from + k * dilation));
                x = stride == 1 ? x : vf32_permute(x, lane);
                result = j ? vf32_select(position >= j * VLEN, x, result) : x;
            }
            if (!is_max)
                result /= vf32_max(divisors * patch.row_divisors[r], vf32_splat(1));
            vf32_store_upto(out + r * out_stride + c, result * size, patch.cols - c);
        }
    }
}

INLINE void pool_patch(int is_max, const struct pooling_params *p, struct patch patch,
                       const struct coding *coding, f32 *out, int64_t out_stride)
{
#define FILL(type) fill_lines(type, is_max, p, patch, coding)
    FOR_POOLED_TYPE(p->src.type, FILL);
    int64_t kernel = p->windows[2].kernel, stride = p->windows[2].stride;
    if (kernel == 2 && stride == 2)
        reduce_across(is_max, 2, 2, p, patch, coding->size, out, out_stride);
    else if (kernel == 3 && stride == 2)
        reduce_across(is_max, 3, 2, p, patch, coding->size, out, out_stride);
    else if (kernel == 3 && stride == 1)
        reduce_across(is_max, 3, 1, p, patch, coding->size, out, out_stride);
    else
        reduce_across(is_max, kernel, stride, p, patch, coding->size, out, out_stride);
}

/* Rows count over depth and height. Direct results need them evenly spaced. */
KERNEL(pooling_rows, pooling_params)
{
    _Alignas(vf32) float data[POOLING_BLOCK], lines[POOLING_LINES], col_divisors[POOLING_BLOCK];
    float row_divisors[POOLING_LINES / VLEN];
    const int64_t *dims = p->dst.dims, *strides = p->dst.strides;
    int64_t rows = dims[2] * dims[3], row_stride = strides[dims[3] > 1 ? 3 : 2];
    struct coding coding = coding_of(p, ctx);
    struct patch patch = {
        .lines = lines, .row_divisors = row_divisors, .col_divisors = col_divisors};
    patch.col = take_digit(&item, ceil_div(dims[4], p->block_cols)) * p->block_cols;
    patch.cols = min64(p->block_cols, dims[4] - patch.col);
    patch.row = take_digit(&item, ceil_div(rows, p->block_rows)) * p->block_rows;
    patch.rows = min64(p->block_rows, rows - patch.row);
    int64_t first = take_digit(&item, ceil_div(dims[1], p->block_channels)) * p->block_channels;
    if (p->algorithm != POOLING_MAX)
        for (int64_t i = 0; i < ceil_div(patch.cols, VLEN) * VLEN; i++)
            col_divisors[i] = i < patch.cols ? (float)taps_of(p, 2, patch.col + i).divisor : 1;
    for (int64_t c = first; c < min64(first + p->block_channels, dims[1]); c++) {
        patch.src = (const char *)at(ctx, p->src.at) +
                    (item * p->src.strides[0] + c * p->src.strides[1]) * type_size(p->src.type);
        struct block block = {data,
                              ceil_div(patch.cols, VLEN) * VLEN,
                              (item * dims[1] + c) * rows + patch.row,
                              patch.rows,
                              patch.col,
                              patch.cols};
        f32 *out = data;
        if (p->is_direct)
            out = (f32 *)at(ctx, p->dst.at) + item * strides[0] + c * strides[1] +
                  patch.row * row_stride + patch.col;
        if (p->algorithm == POOLING_MAX)
            pool_patch(1, p, patch, &coding, out, p->is_direct ? row_stride : block.stride);
        else
            pool_patch(0, p, patch, &coding, out, p->is_direct ? row_stride : block.stride);
        int64_t stride = p->is_direct ? row_stride : block.stride;
        if (may_have_overflowed(p, out, patch.rows, stride, patch.cols))
            for (int64_t r = 0, row = patch.row; r < patch.rows; r++, row++)
                for (int64_t i = 0; i < patch.cols; i++)
                    mend_average(p, ctx,
                                 (int64_t[]){item, c, row / dims[3], row % dims[3], patch.col + i},
                                 out + r * stride + i);
        if (!p->is_direct)
            epilogue_apply(&p->epilogue, ctx, &block);
    }
}
