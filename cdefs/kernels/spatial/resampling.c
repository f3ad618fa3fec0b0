/* Resampling in f32. Either direction is a gather through a sparse matrix for each axis. */
#include "kernels/spatial/resampling.h"
#include "kernels/epilogue/epilogue.h"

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
INLINE void blend_vectors(enum data_type type, int vectors, int64_t n, const char *src,
                          const struct neighbours a[3], f32 *out)
{
    const int64_t size = type_size(type);
    vf32 acc[8];
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        acc[v] = vf32_splat(-0.0f);
    for (int64_t z = 0; z < a[0].count; z++)
        for (int64_t y = 0; y < a[1].count; y++) {
            const char *from = src + (z * a[0].step + y * a[1].step) * size;
            float row_weight = a[0].weights[z * a[0].pitch] * a[1].weights[y * a[1].pitch];
            for (int64_t x = 0; x < a[2].count; x++, from += a[2].step * size) {
                vf32 weight = vf32_splat(row_weight * a[2].weights[x * a[2].pitch]);
                UNROLLED_FOR (int v = 0; v < vectors; v++)
                    acc[v] = vf32_fma(vf32_load_as_upto(type, from + v * VLEN * size, n), weight,
                                      acc[v]);
            }
        }
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        vf32_store_upto(out + v * VLEN, acc[v], n);
}

INLINE void blend_short(enum data_type type, int64_t count, const char *src,
                        const struct neighbours a[3], f32 *out)
{
    int64_t i = 0, size = type_size(type);
    src += (a[0].offset + a[1].offset + a[2].offset) * size;
    for (; i + 8 * VLEN <= count; i += 8 * VLEN)
        blend_vectors(type, 8, VLEN, src + i * size, a, out + i);
    if (i + 4 * VLEN <= count)
        blend_vectors(type, 4, VLEN, src + i * size, a, out + i), i += 4 * VLEN;
    if (i + 2 * VLEN <= count)
        blend_vectors(type, 2, VLEN, src + i * size, a, out + i), i += 2 * VLEN;
    for (; i < count; i += VLEN)
        blend_vectors(type, 1, count - i, src + i * size, a, out + i);
}

/* The most terms that are added in f32, and the most sums that go on in double precision. */
enum { SHORT_SUM = 128, LONG_SUMS = 8 * VLEN };

INLINE struct neighbours some_of(struct neighbours all, int64_t first, int64_t most)
{
    return (struct neighbours){all.offset + first * all.step, min64(most, all.count - first),
                               all.step, all.pitch, all.weights + first * all.pitch};
}

NOINLINE void blend_long(int64_t count, const f32 *src, const struct neighbours a[3], f32 *out)
{
    int64_t rows = max64(SHORT_SUM / a[2].count, 1);
    for (int64_t first = 0; first < count; first += LONG_SUMS) {
        int64_t n = min64(LONG_SUMS, count - first);
        double totals[LONG_SUMS] = {0};
        float sums[LONG_SUMS];
        for (int64_t z = 0; z < a[0].count; z++)
            for (int64_t y = 0; y < a[1].count; y += rows)
                for (int64_t x = 0; x < a[2].count; x += SHORT_SUM) {
                    struct neighbours part[] = {some_of(a[0], z, 1), some_of(a[1], y, rows),
                                                some_of(a[2], x, SHORT_SUM)};
                    blend_short(TYPE_F32, n, (const char *)(src + first), part, sums);
                    for (int64_t i = 0; i < n; i++)
                        totals[i] += sums[i];
                }
        for (int64_t i = 0; i < n; i++)
            out[first + i] = (float)totals[i];
    }
}

INLINE void blend(int64_t count, const f32 *src, const struct neighbours a[3], f32 *out)
{
    if (a[0].count * a[1].count * a[2].count > SHORT_SUM)
        blend_long(count, src, (struct neighbours[]){a[0], a[1], a[2]}, out);
    else
        blend_short(TYPE_F32, count, (const char *)src, a, out);
}

/* An axis that is left as it is. */
static const float unit_weight = 1;
#define ITSELF ((struct neighbours){.count = 1, .weights = &unit_weight})

/* Blends a run of `count` elements, from `offset` on, over depth and height. Only a backward pass
 * has long sums, and it reads f32. */
INLINE void blend_down(const struct resampling_params *p, const struct context *ctx, int64_t offset,
                       int64_t z, int64_t y, int64_t count, float *line)
{
    struct neighbours a[3] = {neighbours_of(matrix_of(ctx, &p->axes[0]), z, p->from.strides[2]),
                              neighbours_of(matrix_of(ctx, &p->axes[1]), y, p->from.strides[3]),
                              ITSELF};
    const char *src = (const char *)at(ctx, p->from.at) + offset * type_size(p->from.type);
    switch (p->from.type) {
    case TYPE_BF16: blend_short(TYPE_BF16, count, src, a, line); break;
    case TYPE_F16: blend_short(TYPE_F16, count, src, a, line); break;
    case TYPE_U8: blend_short(TYPE_U8, count, src, a, line); break;
    default: blend(count, (const f32 *)src, a, line);
    }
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
    struct matrix across = matrix_of(ctx, &p->axes[2]);
    struct neighbours a[3] = {neighbours_of(matrix_of(ctx, &p->axes[0]), z, from[2]),
                              neighbours_of(matrix_of(ctx, &p->axes[1]), y, from[3])};
    for (int64_t x = 0; x < block.rows; x++) {
        a[2] = neighbours_of(across, col + x, from[4]);
        blend(channels, src, a, out + x * (p->is_direct ? to[4] : block.stride));
    }
    if (!p->is_direct)
        epilogue_apply(&p->epilogue, ctx, &block);
}

/* Pixels with no gaps between them: over depth and height first, and then across. An item is part
 * of one row. Each pixel is whole vectors, which may run on into the next one's place. */
KERNEL(resampling_pixels, resampling_params)
{
    _Alignas(vf32) float data[RESAMPLING_BLOCK + VLEN];
    const int64_t *dims = p->to.dims;
    int64_t channels = dims[1], padded = ceil_div(channels, VLEN) * VLEN;
    int64_t col = take_digit(&item, ceil_div(dims[4], p->block_cols)) * p->block_cols, row = item;
    int64_t cols = min64(p->block_cols, dims[4] - col), pitch = p->is_direct ? channels : padded;
    int64_t y = take_digit(&item, dims[3]), z = take_digit(&item, dims[2]);
    struct matrix m = matrix_of(ctx, &p->axes[2]);
    int64_t origin = m.first[col];
    int64_t width = min64(m.first[col + cols - 1] + p->axes[2].most, p->from.dims[4]) - origin;
    float *line = at(ctx, p->lines);
    blend_down(p, ctx, item * p->from.strides[0] + origin * channels, z, y, width * channels, line);
    vf32_store(line + width * channels, (vf32){0});
    for (int64_t x = 0; x < cols; x++) {
        struct neighbours a[3] = {ITSELF, ITSELF, neighbours_of(m, col + x, channels)};
        a[2].offset -= origin * channels;
        if (padded == VLEN)
            blend_short(TYPE_F32, VLEN, (const char *)line, a, data + x * pitch);
        else
            blend_short(TYPE_F32, padded, (const char *)line, a, data + x * pitch);
    }
    struct block run = {data, RESAMPLING_BLOCK, row, 1, col * channels, cols * channels};
    struct block pixels = {data, padded, row * dims[4] + col, cols, 0, channels};
    epilogue_apply(&p->epilogue, ctx, p->is_direct ? &run : &pixels);
}

/* `rows` lines, which start at input `origin`, and where their results go. */
struct lines {
    const float *data;
    f32 *out;
    int64_t pitch, out_stride, rows, origin;
};

/* One vector of positions in every line. Their neighbours lie in `windows` vectors of a line. With
 * 0 for that, they are picked one by one. */
INLINE void blend_across(int64_t most, int64_t windows, struct matrix m, int64_t col, int64_t n,
                         struct lines l)
{
    vs32 lane = vs32_load(m.first + col) - m.first[col], count = vs32_load(m.count + col);
    const float *line = l.data + (m.first[col] - l.origin);
    for (int64_t r = 0; r < l.rows; r++, line += l.pitch) {
        vf32 acc = vf32_splat(-0.0f);
        for (int t = 0; t < most; t++) {
            vf32 x = vf32_permute(vf32_load(line + t), lane & (VLEN - 1));
            UNROLLED_FOR (int i = 0; i < VLEN; i++)
                if (!windows)
                    x[i] = line[t + lane[i]];
            for (int w = 1; w < windows; w++)
                x = vf32_select(lane >= w * VLEN,
                                vf32_permute(vf32_load(line + t + w * VLEN), lane & (VLEN - 1)), x);
            vf32 sum = vf32_fma(x, vf32_load(m.weights + t * m.pitch + col), acc);
            acc = vf32_select(count > t, sum, acc);
        }
        vf32_store_upto(l.out + r * l.out_stride, acc, n);
    }
}

/* The same where a constant few neighbours lie in one vector, so the weights stay in registers. */
INLINE void blend_few_across(int most, struct matrix m, int64_t col, int64_t n, struct lines l)
{
    vs32 lane = vs32_load(m.first + col) - m.first[col], is_read[4];
    vf32 weights[4];
    UNROLLED_FOR (int t = 0; t < most; t++) {
        is_read[t] = vs32_load(m.count + col) > t;
        weights[t] = vf32_load(m.weights + t * m.pitch + col);
    }
    const float *line = l.data + (m.first[col] - l.origin);
    for (int64_t r = 0; r < l.rows; r++, line += l.pitch) {
        vf32 acc = vf32_splat(-0.0f);
        UNROLLED_FOR (int t = 0; t < most; t++) {
            vs32 x = (vs32)vf32_permute(vf32_load(line + t), lane) & is_read[t];
            acc = vf32_fma((vf32)x, weights[t], acc);
        }
        vf32_store_upto(l.out + r * l.out_stride, acc, n);
    }
}

/* The backward pass of a steep reduction in size has many rows that read nothing. This clears those
 * at both ends of the lines, and leaves them out. Returns how many came first. */
INLINE int64_t drop_empty_rows(struct matrix m, int64_t y, int64_t height, int64_t cols,
                               struct lines *l)
{
    int64_t first = 0;
    for (; l->rows && !m.count[(y + l->rows - 1) % height]; l->rows--)
        memset(l->out + (l->rows - 1) * l->out_stride, 0, (size_t)cols * sizeof(float));
    for (; l->rows && !m.count[(y + first) % height]; first++, l->rows--, l->out += l->out_stride)
        memset(l->out, 0, (size_t)cols * sizeof(float));
    return first;
}

/* With a vector along contiguous rows: over depth and height first, and then across. An item is
 * some rows of one plane. Direct results need them evenly spaced. */
KERNEL(resampling_rows, resampling_params)
{
    _Alignas(vf32) float data[RESAMPLING_BLOCK];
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
    struct matrix m = matrix_of(ctx, &p->axes[2]);
    float *lines = at(ctx, p->lines);
    struct lines l = {lines, data, p->line, block.stride, block.rows, m.first[col]};
    if (p->is_direct) {
        l.out_stride = to[dims[3] > 1 ? 3 : 2];
        l.out = (f32 *)at(ctx, p->to.at) + item * to[0] + c * to[1] + row * l.out_stride + col;
    }
    int64_t offset = item * from[0] + c * from[1] + l.origin;
    int64_t width = min64(m.first[col + block.cols - 1] + most, p->from.dims[4]) - l.origin;
    int64_t z = row + drop_empty_rows(matrix_of(ctx, &p->axes[1]), row, dims[3], block.cols, &l);
    int64_t y = take_digit(&z, dims[3]);
    for (int64_t r = 0; r < l.rows; r++) {
        /* The results are written a column at a time, which hardware would not see coming. */
        for (int64_t x = 0; p->is_direct && x < block.cols; x += 16)
            __builtin_prefetch(l.out + r * l.out_stride + x, 1);
        blend_down(p, ctx, offset, z, y, width, lines + r * l.pitch);
        if (++y == dims[3])
            y = 0, z++;
    }
    for (int64_t x = 0; x < block.cols && l.rows; x += VLEN, l.out += VLEN) {
        int64_t n = block.cols - x;
        int64_t count = (int64_t)vf32_largest(vf32_from_s32(vs32_load(m.count + col + x)));
        int64_t windows = (m.first[col + x + VLEN - 1] - m.first[col + x]) / VLEN + 1;
        if (windows == 1 && count <= 1)
            blend_few_across(1, m, col + x, n, l);
        else if (windows == 1 && count == 2)
            blend_few_across(2, m, col + x, n, l);
        else if (windows == 1 && count == 4)
            blend_few_across(4, m, col + x, n, l);
        else if (windows > 3)
            blend_across(count, 0, m, col + x, n, l);
        else
            blend_across(count, windows, m, col + x, n, l);
    }
    if (!p->is_direct)
        epilogue_apply(&p->epilogue, ctx, &block);
}
