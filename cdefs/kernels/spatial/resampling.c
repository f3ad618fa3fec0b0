/* Resampling in f32. Either direction is a gather through a sparse matrix for each axis. */
#include "include/resampling.h"
#include "kernels/epilogue/epilogue.h"

struct matrix {
    int32_t *first, *count;
    float *weights;
    int64_t pitch;
};

INLINE struct matrix matrix_of(const struct resampling_params *p, const struct context *ctx,
                               int64_t axis)
{
    const struct resampling_axis *a = &p->axes[axis];
    return (struct matrix){at(ctx, a->first), at(ctx, a->count), at(ctx, a->weights), a->pitch};
}

/* Each position's neighbours are added in order, and with no gap. */
INLINE void add_entry(struct matrix m, int is_backward, int64_t input, int64_t output,
                      double weight)
{
    int64_t i = is_backward ? input : output;
    if (!m.count[i])
        m.first[i] = (int32_t)(is_backward ? output : input);
    m.weights[m.count[i]++ * m.pitch + i] = (float)weight;
}

/* An item is an axis. Centres are exact fractions over twice the number of outputs. */
KERNEL(resampling_matrices, resampling_params)
{
    struct matrix m = matrix_of(p, ctx, item);
    int64_t inputs = (p->is_backward ? &p->to : &p->from)->dims[2 + item];
    int64_t outputs = (p->is_backward ? &p->from : &p->to)->dims[2 + item], unit = 2 * outputs;
    memset(m.count, 0, (size_t)m.pitch * sizeof *m.count);
    memset(m.weights, 0, (size_t)(m.pitch * p->axes[item].most) * sizeof *m.weights);
    for (int64_t o = 0; o < outputs; o++) {
        int64_t centre = (2 * o + 1) * inputs;
        if (p->is_linear)
            centre = min64(max64(centre - outputs, 0), (inputs - 1) * unit);
        double rest = p->is_linear ? (double)(centre % unit) / (double)unit : 0;
        add_entry(m, p->is_backward, centre / unit, o, 1 - rest);
        if (rest)
            add_entry(m, p->is_backward, centre / unit + 1, o, rest);
    }
    for (int64_t i = 0; i < m.pitch; i++)
        if (!m.count[i])
            m.first[i] = i ? m.first[i - 1] : 0;
}

/* The neighbours of one position. `step` leads from one to the next in the source. */
struct neighbours {
    int64_t offset, count, step, pitch;
    const float *weights;
};

INLINE struct neighbours neighbours_of(struct matrix m, int64_t i, int64_t step)
{
    return (struct neighbours){m.first[i] * step, m.count[i], step, m.pitch, m.weights + i};
}

/* `vectors` whole vectors, or one with `n` lanes in use. */
INLINE void blend_vectors(int vectors, int64_t n, const f32 *src, const struct neighbours a[3],
                          f32 *out)
{
    vf32 acc[8];
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        acc[v] = vf32_splat(-0.0f);
    for (int64_t z = 0; z < a[0].count; z++)
        for (int64_t y = 0; y < a[1].count; y++) {
            const f32 *from = src + z * a[0].step + y * a[1].step;
            float row_weight = a[0].weights[z * a[0].pitch] * a[1].weights[y * a[1].pitch];
            for (int64_t x = 0; x < a[2].count; x++, from += a[2].step) {
                vf32 weight = vf32_splat(row_weight * a[2].weights[x * a[2].pitch]);
                UNROLLED_FOR (int v = 0; v < vectors; v++)
                    acc[v] = vf32_fma(vf32_load_upto(from + v * VLEN, n), weight, acc[v]);
            }
        }
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        vf32_store_upto(out + v * VLEN, acc[v], n);
}

INLINE void blend(int64_t count, const f32 *src, const struct neighbours a[3], f32 *out)
{
    int64_t i = 0;
    src += a[0].offset + a[1].offset + a[2].offset;
    for (; i + 8 * VLEN <= count; i += 8 * VLEN)
        blend_vectors(8, VLEN, src + i, a, out + i);
    for (; i + 2 * VLEN <= count; i += 2 * VLEN)
        blend_vectors(2, VLEN, src + i, a, out + i);
    for (; i < count; i += VLEN)
        blend_vectors(1, count - i, src + i, a, out + i);
}

/* With a vector across contiguous channels. An item is part of one row. */
KERNEL(resampling_channels, resampling_params)
{
    _Alignas(vf32) float data[RESAMPLING_BLOCK];
    const int64_t *dims = p->to.dims, *from = p->from.strides, *to = p->to.strides;
    int64_t c = take_digit(&item, ceil_div(dims[1], p->block_channels)) * p->block_channels;
    int64_t col = take_digit(&item, ceil_div(dims[4], p->block_cols)) * p->block_cols;
    int64_t channels = min64(p->block_channels, dims[1] - c);
    struct block block = {data,
                          ceil_div(channels, VLEN) * VLEN,
                          item * dims[4] + col,
                          min64(p->block_cols, dims[4] - col),
                          c,
                          channels};
    int64_t y = take_digit(&item, dims[3]), z = take_digit(&item, dims[2]);
    const f32 *src = (const f32 *)at(ctx, p->from.at) + item * from[0] + c;
    f32 *out = data;
    if (p->is_direct)
        out = (f32 *)at(ctx, p->to.at) + item * to[0] + c + z * to[2] + y * to[3] + col * to[4];
    struct matrix across = matrix_of(p, ctx, 2);
    struct neighbours a[3] = {neighbours_of(matrix_of(p, ctx, 0), z, from[2]),
                              neighbours_of(matrix_of(p, ctx, 1), y, from[3])};
    for (int64_t x = 0; x < block.rows; x++) {
        a[2] = neighbours_of(across, col + x, from[4]);
        f32 *pixel = out + x * (p->is_direct ? to[4] : block.stride);
        if (p->from.type == TYPE_S32) /* nearest, so there is one neighbour */
            memcpy(pixel, src + a[0].offset + a[1].offset + a[2].offset, (size_t)channels * 4);
        else
            blend(channels, src, a, pixel);
    }
    if (!p->is_direct)
        epilogue_apply(&p->epilogue, ctx, &block);
}

/* `rows` lines, which start at input `origin`, and where their results go. */
struct lines {
    const float *data;
    f32 *out;
    int64_t pitch, out_stride, rows, origin;
};

/* One vector of positions in every line. Their neighbours lie in `windows` vectors of a line. */
INLINE void blend_across(int64_t most, int64_t windows, struct matrix m, int64_t col, int64_t n,
                         struct lines l)
{
    vs32 lane = vs32_load(m.first + col) - m.first[col], count = vs32_load(m.count + col);
    const float *line = l.data + (m.first[col] - l.origin);
    for (int64_t r = 0; r < l.rows; r++, line += l.pitch) {
        vf32 acc = vf32_splat(-0.0f);
        for (int t = 0; t < most; t++) {
            vf32 x = vf32_permute(vf32_load(line + t), lane & (VLEN - 1));
            for (int w = 1; w < windows; w++)
                x = vf32_select(lane >= w * VLEN,
                                vf32_permute(vf32_load(line + t + w * VLEN), lane & (VLEN - 1)), x);
            vf32 sum = vf32_fma(x, vf32_load(m.weights + t * m.pitch + col), acc);
            acc = vf32_select(count > t, sum, acc);
        }
        vf32_store_upto(l.out + r * l.out_stride, acc, n);
    }
}

/* With a vector along contiguous rows: over depth and height first, and then across. An item is
 * some rows of one plane. Direct results need them evenly spaced. */
KERNEL(resampling_rows, resampling_params)
{
    _Alignas(vf32) float data[RESAMPLING_BLOCK];
    static const float one = 1;
    const int64_t *dims = p->to.dims, *from = p->from.strides, *to = p->to.strides;
    int64_t rows = dims[2] * dims[3], most = p->axes[2].most;
    int64_t col = take_digit(&item, ceil_div(dims[4], p->block_cols)) * p->block_cols;
    int64_t row = take_digit(&item, ceil_div(rows, p->block_rows)) * p->block_rows;
    struct block block = {data,
                          p->block_cols,
                          item * rows + row,
                          min64(p->block_rows, rows - row),
                          col,
                          min64(p->block_cols, dims[4] - col)};
    int64_t c = take_digit(&item, dims[1]);
    struct matrix m = matrix_of(p, ctx, 2);
    float *lines = at(ctx, p->lines);
    struct lines l = {lines, data, p->line, block.stride, block.rows, m.first[col]};
    if (p->is_direct) {
        l.out_stride = to[dims[3] > 1 ? 3 : 2];
        l.out = (f32 *)at(ctx, p->to.at) + item * to[0] + c * to[1] + row * l.out_stride + col;
    }
    const f32 *src = (const f32 *)at(ctx, p->from.at) + item * from[0] + c * from[1] + l.origin;
    int64_t width = min64(m.first[col + block.cols - 1] + most, p->from.dims[4]) - l.origin;
    int64_t z = row, y = take_digit(&z, dims[3]);
    for (int64_t r = 0; r < block.rows; r++) {
        struct neighbours a[3] = {neighbours_of(matrix_of(p, ctx, 0), z, from[2]),
                                  neighbours_of(matrix_of(p, ctx, 1), y, from[3]),
                                  {.count = 1, .weights = &one}};
        blend(width, src, a, lines + r * l.pitch);
        if (++y == dims[3])
            y = 0, z++;
    }
    for (int64_t x = 0; x < block.cols; x += VLEN, l.out += VLEN) {
        int64_t n = block.cols - x;
        int64_t windows = (m.first[col + x + VLEN - 1] - m.first[col + x]) / VLEN + 1;
        if (windows == 1 && most == 1)
            blend_across(1, 1, m, col + x, n, l);
        else if (windows == 1 && most == 2)
            blend_across(2, 1, m, col + x, n, l);
        else
            blend_across(most, windows, m, col + x, n, l);
    }
    if (!p->is_direct)
        epilogue_apply(&p->epilogue, ctx, &block);
}
