#include "include/winograd.h"
#include "kernels/output.h"
#include "kernels/pixels.h"
#include "kernels/winograd_transforms.h"

INLINE void pack_weights(int m, const struct winograd_weights_params *p, const char *src,
                         float *dst, int64_t cols, int64_t width)
{
    const int64_t *strides = p->strides, depth = p->depth_taps * p->channels;
    for (int64_t k = 0; k < depth; k++, dst += width) {
        int64_t first = k % p->channels * strides[1] + k / p->channels * strides[2];
        _Alignas(vf32) float taps[3][3][VLEN] = {0};
        for (int64_t c = 0; c < cols; c++)
            UNROLL for (int i = 0; i < 9; i++)
            {
                int64_t offset = first + c * strides[0] + i / 3 * strides[3] + i % 3 * strides[4];
                taps[i / 3][i % 3][c] = p->type == TYPE_F32
                                            ? ((const f32 *)src)[offset]
                                            : (float)load_scalar(p->type, src, offset);
            }
        vf32 columns[3][6];
        UNROLL for (int x = 0; x < 3; x++)
        {
            UNROLL for (int y = 0; y < 3; y++) columns[x][y] = vf32_load(taps[y][x]);
            transform_taps(m, columns[x]);
        }
        for (int y = 0; y < m + 2; y++) {
            vf32 line[6] = {columns[0][y], columns[1][y], columns[2][y]};
            transform_taps(m, line);
            UNROLL for (int x = 0; x < m + 2; x++)
                vf32_store(dst + (y * (m + 2) + x) * depth * width, line[x]);
        }
    }
}

/* An item is one vector of columns. */
KERNEL(winograd_weights, winograd_weights_params)
{
    int64_t col = item * VLEN, panel = col - col % TILE_N, points = (p->m + 2) * (p->m + 2);
    int64_t width = min64(TILE_N, ceil_div(p->cols, VLEN) * VLEN - panel);
    const char *src = (const char *)at(ctx, p->src) + col * p->strides[0] * type_size(p->type);
    float *dst = (float *)at(ctx, p->dst) + panel * points * p->depth_taps * p->channels;
    if (p->m == 2)
        pack_weights(2, p, src, dst + col - panel, min64(VLEN, p->cols - col), width);
    else
        pack_weights(4, p, src, dst + col - panel, min64(VLEN, p->cols - col), width);
}

/* A tile's first output. Along an axis, tile i covers phase i % dilation. */
struct place {
    int64_t n, z, y, x;
};

INLINE int64_t first_output(int m, int64_t tile, int64_t dilation)
{
    return dilation == 1 ? tile * m : tile / dilation * dilation * m + tile % dilation;
}

INLINE struct place place_of(int m, const struct winograd_params *p, int64_t row)
{
    const struct window *w = p->src.windows;
    struct place at;
    at.x = first_output(m, take_digit(&row, p->tiles_wide), w[2].dilation);
    at.y = first_output(m, take_digit(&row, p->tiles_high), w[1].dilation);
    at.z = take_digit(&row, w[0].output);
    at.n = row;
    return at;
}

/* The source under one tile. Bit i of a mask says that line or column i is inside the image. */
struct patch {
    uintptr_t corner, y_step, x_step;
    unsigned y_mask, x_mask;
};

INLINE unsigned inside_mask(int m, int64_t first, const struct window *w)
{
    unsigned mask = 0;
    UNROLL for (int i = 0; i < m + 2; i++) mask |=
        (unsigned)((uint64_t)(first + i * w->dilation) < (uint64_t)w->input) << i;
    return mask;
}

INLINE void transform_patch(int m, int whole, struct patch patch, int64_t count, float *dst,
                            int64_t point_stride)
{
    vf32 lines[6][6];
    UNROLL for (int y = 0; y < m + 2; y++, patch.corner += patch.y_step)
    {
        UNROLL for (int x = 0; x < m + 2; x++) lines[y][x] =
            whole || (patch.y_mask >> y & patch.x_mask >> x & 1)
                ? vf32_load_upto((const f32 *)(patch.corner + (uintptr_t)x * patch.x_step), count)
                : (vf32){0};
        transform_inputs(m, lines[y]);
    }
    UNROLL for (int x = 0; x < m + 2; x++)
    {
        vf32 column[6];
        UNROLL for (int y = 0; y < m + 2; y++) column[y] = lines[y][x];
        transform_inputs(m, column);
        UNROLL for (int y = 0; y < m + 2; y++)
            vf32_store(dst + (y * (m + 2) + x) * point_stride, column[y]);
    }
}

INLINE int64_t padded_channels(const struct winograd_params *p)
{
    return ceil_div(p->src.channels, VLEN) * VLEN;
}

INLINE void transform_rows_as(int m, const struct winograd_params *p, const struct context *ctx,
                              int64_t first, int64_t rows, float *dst)
{
    const struct image *src = &p->src;
    const struct window *w = src->windows;
    const int64_t channels = src->channels, point_stride = p->point_stride;
    for (int64_t row = first; row < first + rows; row++) {
        struct place place = place_of(m, p, row);
        struct point corner = {place.z * w[0].stride - w[0].before, place.y - w[1].before,
                               place.x - w[2].before};
        for (int64_t kd = 0; kd < w[0].kernel; kd++, corner.z += w[0].dilation) {
            struct patch patch = {
                (uintptr_t)at(ctx, src->at) + (uintptr_t)(place.n * src->strides[0]) +
                    point_offset(src, corner),
                (uintptr_t)w[1].dilation * (uintptr_t)src->strides[3],
                (uintptr_t)w[2].dilation * (uintptr_t)src->strides[4],
                (uint64_t)corner.z < (uint64_t)w[0].input ? inside_mask(m, corner.y, &w[1]) : 0,
                inside_mask(m, corner.x, &w[2]),
            };
            int64_t c = 0;
            if ((patch.y_mask & patch.x_mask) == (1u << (m + 2)) - 1)
                for (; c + VLEN <= channels; c += VLEN, patch.corner += sizeof(vf32))
                    transform_patch(m, 1, patch, VLEN, dst + c, point_stride);
            for (; c + VLEN <= channels; c += VLEN, patch.corner += sizeof(vf32))
                transform_patch(m, 0, patch, VLEN, dst + c, point_stride);
            if (c < channels)
                transform_patch(m, 0, patch, (channels - c) % VLEN, dst + c, point_stride);
            dst += padded_channels(p);
        }
        dst += p->row_stride - w[0].kernel * padded_channels(p);
    }
}

NOINLINE void transform_rows(const struct winograd_params *p, const struct context *ctx,
                             int64_t first, int64_t rows, float *dst)
{
    if (p->m == 2)
        transform_rows_as(2, p, ctx, first, rows, dst);
    else
        transform_rows_as(4, p, ctx, first, rows, dst);
}

KERNEL(winograd_inputs, winograd_params)
{
    int64_t first = item * p->input_rows, rows = min64(p->input_rows, p->blocking.rows - first);
    transform_rows(p, ctx, first, rows, (float *)at(ctx, p->inputs) + first * p->row_stride);
}

/* One vector of one tile's products, as outputs. */
INLINE void transform_tile(int m, const float *products, int64_t point_stride, vf32 outputs[4][6])
{
    vf32 columns[6][6];
    UNROLL for (int x = 0; x < m + 2; x++)
    {
        UNROLL for (int y = 0; y < m + 2; y++) columns[x][y] =
            vf32_load(products + (y * (m + 2) + x) * point_stride);
        transform_products(m, columns[x]);
    }
    UNROLL for (int y = 0; y < m; y++)
    {
        UNROLL for (int x = 0; x < m + 2; x++) outputs[y][x] = columns[x][y];
        transform_products(m, outputs[y]);
    }
}

/* The outputs of one tile that exist, as rows of the epilogue. */
struct spread {
    int64_t first, y_step, x_step, height, width;
};

INLINE void store_fused(int m, int whole, const struct tile *to, struct spread at, int64_t col,
                        vf32 outputs[4][6])
{
    const f32 *bias = to->adds[1].data, *addend = to->adds[2].data;
    vf32 add = bias ? vf32_load(bias + col) : vf32_splat(-0.0f);
    vf32 low = vf32_splat(to->low), high = vf32_splat(to->high);
    f32 *out = (f32 *)to->out + col;
    int64_t out_stride = to->out_stride, addend_stride = to->adds[2].stride;
    UNROLL for (int y = 0; y < m; y++)
        UNROLL for (int x = 0; x < m; x++) if (whole || (y < at.height && x < at.width))
    {
        int64_t row = at.first + y * at.y_step + x * at.x_step;
        vf32 value = outputs[y][x] + add;
        if (!whole && addend)
            value += vf32_load(addend + row * addend_stride + col);
        vf32_store(out + row * out_stride, vf32_clamp(value, low, high));
    }
}

INLINE void store_by_epilogue(int m, const struct winograd_params *p, const struct context *ctx,
                              const float *products, int64_t point_stride, struct spread at,
                              int64_t col, int64_t cols)
{
    _Alignas(vf32) float lines[4][4][MAX_PASS_COLS];
    for (int64_t c = 0; c < cols; c += VLEN) {
        vf32 outputs[4][6];
        transform_tile(m, products + c, point_stride, outputs);
        UNROLL for (int i = 0; i < m * m; i++)
            vf32_store(&lines[i / m][i % m][c], outputs[i / m][i % m]);
    }
    int64_t run = at.x_step == 1 ? at.width : 1;
    for (int64_t y = 0; y < at.height; y++)
        for (int64_t x = 0; x < at.width; x += run) {
            int64_t row = at.first + y * at.y_step + x * at.x_step;
            struct block b = {lines[y][x], MAX_PASS_COLS, row, run, col, cols};
            output_block(&p->output, ctx, &b, 0);
        }
}

/* `b` is the products at the first point: its rows are tiles. */
INLINE void store_outputs_as(int m, const struct winograd_params *p, const struct context *ctx,
                             struct block b, int64_t point_stride)
{
    const struct window *w = p->src.windows;
    struct tile to;
    struct block all = {.rows = p->output.epilogue.row_dims[0], .col = b.col, .cols = b.cols};
    int fused = p->output.epilogue.row_rank == 1 && output_from_tile(&p->output, ctx, &all, &to);
    for (int64_t r = 0; r < b.rows; r++, b.data += b.stride) {
        struct place place = place_of(m, p, b.row + r);
        struct spread at = {
            ((place.n * w[0].output + place.z) * w[1].output + place.y) * w[2].output + place.x,
            w[1].dilation * w[2].output, w[2].dilation,
            range_inside(place.y, w[1].dilation, m, w[1].output).end,
            range_inside(place.x, w[2].dilation, m, w[2].output).end};
        if (!fused) {
            store_by_epilogue(m, p, ctx, b.data, point_stride, at, b.col, b.cols);
            continue;
        }
        for (int64_t c = 0; c < b.cols; c += VLEN) {
            vf32 outputs[4][6];
            transform_tile(m, b.data + c, point_stride, outputs);
            if (at.height == m && at.width == m && !to.adds[2].data)
                store_fused(m, 1, &to, at, c, outputs);
            else
                store_fused(m, 0, &to, at, c, outputs);
        }
    }
}

NOINLINE void store_outputs(const struct winograd_params *p, const struct context *ctx,
                            const struct block *b, int64_t point_stride)
{
    if (p->m == 2)
        store_outputs_as(2, p, ctx, *b, point_stride);
    else
        store_outputs_as(4, p, ctx, *b, point_stride);
}

/* The products at one point, for one panel. */
INLINE void multiply_point(const struct winograd_params *p, struct tile *t, const float *weights,
                           const float *next, int64_t point_offset, int64_t rows, int64_t vectors)
{
    int64_t offset, channels = p->src.channels;
    t->offsets = &offset;
    t->adds[0] = (struct rows){NULL, t->out_stride};
    for (int64_t kd = 0; kd < p->src.windows[0].kernel; kd++)
        for (int64_t k = 0; k < channels; k += p->block_depth) {
            int64_t skipped = (kd * channels + k) * vectors * VLEN;
            offset = 4 * (point_offset + kd * padded_channels(p) + k);
            t->depth = min64(p->block_depth, channels - k);
            t->weights = weights + skipped;
            t->prefetch = (uintptr_t)next + (uintptr_t)(4 * skipped);
            t->prefetch_bytes = 4 * t->depth * vectors * VLEN;
            multiply_f32(t, rows, vectors);
            t->adds[0].data = t->out;
        }
}

KERNEL(winograd, winograd_params)
{
    struct share s = share_of(&p->blocking, item);
    int64_t points = (p->m + 2) * (p->m + 2), depth = p->src.windows[0].kernel * p->src.channels;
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
                /* The same panel at the next point, or after the last point a pass further on. */
                int64_t ahead = point + 1 < points ? vectors * VLEN
                                                   : p->pass_cols * points - point * vectors * VLEN;
                t.out = products + point * product_stride + c;
                multiply_point(p, &t, panel,
                               (const float *)((uintptr_t)panel + (uintptr_t)(4 * ahead * depth)),
                               point * p->point_stride, s.rows, vectors);
            }
        struct block b = {products, p->pass_cols, s.row, s.rows, col, cols};
        store_outputs(p, ctx, &b, product_stride);
    }
}
