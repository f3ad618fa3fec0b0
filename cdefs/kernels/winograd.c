#include "include/winograd.h"
#include "kernels/pixels.h"
#include "kernels/winograd_transforms.h"
#include "kernels/zero_points.h"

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
    UNROLLED_FOR (int i = 0; i < m + 2; i++)
        mask |= (unsigned)((uint64_t)(first + i * w->dilation) < (uint64_t)w->input) << i;
    return mask;
}

INLINE void transform_patch(int m, int whole, struct patch patch, int64_t count, float *dst,
                            int64_t point_stride)
{
    vf32 lines[6][6];
    UNROLLED_FOR (int y = 0; y < m + 2; y++, patch.corner += patch.y_step) {
        UNROLLED_FOR (int x = 0; x < m + 2; x++)
            lines[y][x] =
                whole || (patch.y_mask >> y & patch.x_mask >> x & 1)
                    ? vf32_load_upto((const f32 *)(patch.corner + (uintptr_t)x * patch.x_step),
                                     count)
                    : (vf32){0};
        transform_inputs(m, lines[y]);
    }
    UNROLLED_FOR (int x = 0; x < m + 2; x++) {
        vf32 column[6];
        UNROLLED_FOR (int y = 0; y < m + 2; y++)
            column[y] = lines[y][x];
        transform_inputs(m, column);
        UNROLLED_FOR (int y = 0; y < m + 2; y++)
            vf32_store(dst + (y * (m + 2) + x) * point_stride, column[y]);
    }
}

/* F(2, 3) on s16, less the zero point. It only adds and subtracts, so it is exact. */
INLINE void transform_integer_patch(enum data_type type, struct patch patch, int64_t count,
                                    int16_t zero_point, float *dst, int64_t point_stride)
{
    vs16 lines[4][4];
    UNROLLED_FOR (int y = 0; y < 4; y++, patch.corner += patch.y_step) {
        UNROLLED_FOR (int x = 0; x < 4; x++) {
            const void *codes = (const void *)(patch.corner + (uintptr_t)x * patch.x_step);
            vs32 staged = {0};
            lines[y][x] = (vs16){0};
            if (!(patch.y_mask >> y & patch.x_mask >> x & 1))
                continue;
            if (count < 2 * VLEN)
                copy_short(&staged, codes, count);
            lines[y][x] = vs16_load_bytes(type, count < 2 * VLEN ? &staged : codes) - zero_point;
        }
        TRANSFORM_INPUTS_2(lines[y]);
    }
    UNROLLED_FOR (int x = 0; x < 4; x++) {
        vs16 column[4] = {lines[0][x], lines[1][x], lines[2][x], lines[3][x]};
        TRANSFORM_INPUTS_2(column);
        UNROLLED_FOR (int y = 0; y < 4; y++)
            vs32_store(dst + (y * 4 + x) * point_stride, (vs32)column[y]);
    }
}

NOINLINE void transform_integers(const struct winograd_params *p, const struct context *ctx,
                                 struct patch patch, float *dst)
{
    int16_t zero_point = (int16_t)source_zero_point(&p->output, ctx, 0, 0);
    enum data_type type = p->src.type == TYPE_U8 ? TYPE_U8 : TYPE_S8;
    int64_t left = p->src.channels, stride = p->point_stride;
    for (; left >= 2 * VLEN; left -= 2 * VLEN, patch.corner += 2 * VLEN, dst += VLEN)
        if (type == TYPE_U8)
            transform_integer_patch(TYPE_U8, patch, 2 * VLEN, zero_point, dst, stride);
        else
            transform_integer_patch(TYPE_S8, patch, 2 * VLEN, zero_point, dst, stride);
    if (left > 0)
        transform_integer_patch(type, patch, left % (2 * VLEN), zero_point, dst, stride);
}

INLINE int64_t padded_depth(const struct winograd_params *p)
{
    return ceil_div(p->depth, VLEN) * VLEN;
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
            if (m == 2 && type_is_integer(src->type)) {
                transform_integers(p, ctx, patch, dst);
                c = channels;
            }
            if ((patch.y_mask & patch.x_mask) == (1u << (m + 2)) - 1)
                for (; c + VLEN <= channels; c += VLEN, patch.corner += sizeof(vf32))
                    transform_patch(m, 1, patch, VLEN, dst + c, point_stride);
            for (; c + VLEN <= channels; c += VLEN, patch.corner += sizeof(vf32))
                transform_patch(m, 0, patch, VLEN, dst + c, point_stride);
            if (c < channels)
                transform_patch(m, 0, patch, (channels - c) % VLEN, dst + c, point_stride);
            dst += padded_depth(p);
        }
        dst += p->row_stride - w[0].kernel * padded_depth(p);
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
    UNROLLED_FOR (int x = 0; x < m + 2; x++) {
        UNROLLED_FOR (int y = 0; y < m + 2; y++)
            columns[x][y] = vf32_load(products + (y * (m + 2) + x) * point_stride);
        transform_products(m, columns[x]);
    }
    UNROLLED_FOR (int y = 0; y < m; y++) {
        UNROLLED_FOR (int x = 0; x < m + 2; x++)
            outputs[y][x] = columns[x][y];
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
    UNROLLED_FOR (int y = 0; y < m; y++)
        UNROLLED_FOR (int x = 0; x < m; x++)
            if (whole || (y < at.height && x < at.width)) {
                int64_t row = at.first + y * at.y_step + x * at.x_step;
                vf32 value = outputs[y][x] + add;
                if (!whole && addend)
                    value += vf32_load(addend + row * addend_stride + col);
                vf32_store(out + row * out_stride, vf32_clamp(value, low, high));
            }
}

/* The products of four times the weights, which wrap harmlessly. */
INLINE void transform_integer_tile(const float *products, int64_t point_stride, vf32 outputs[4][6])
{
    vu32 columns[4][4];
    UNROLLED_FOR (int x = 0; x < 4; x++) {
        UNROLLED_FOR (int y = 0; y < 4; y++)
            columns[x][y] = (vu32)vs32_load(products + (y * 4 + x) * point_stride);
        TRANSFORM_PRODUCTS_2(columns[x]);
    }
    UNROLLED_FOR (int y = 0; y < 2; y++) {
        vu32 line[4] = {columns[0][y], columns[1][y], columns[2][y], columns[3][y]};
        TRANSFORM_PRODUCTS_2(line);
        outputs[y][0] = (vf32)((vs32)line[0] >> 2);
        outputs[y][1] = (vf32)((vs32)line[1] >> 2);
    }
}

INLINE struct spread spread_of(int m, const struct winograd_params *p, int64_t row)
{
    const struct window *w = p->src.windows;
    struct place place = place_of(m, p, row);
    return (struct spread){
        ((place.n * w[0].output + place.z) * w[1].output + place.y) * w[2].output + place.x,
        w[1].dilation * w[2].output, w[2].dilation,
        range_inside(place.y, w[1].dilation, m, w[1].output).end,
        range_inside(place.x, w[2].dilation, m, w[2].output).end};
}

static void finish_lines(const struct winograd_params *p, const struct context *ctx,
                         struct spread held, struct block b)
{
    int64_t run = held.x_step == 1 ? held.width : 1;
    for (int64_t y = 0; y < held.height; y++)
        for (int64_t x = 0; x < held.width; x += run) {
            b.data = (float *)at(ctx, p->lines) + (y * LINE_PIXELS + x) * b.stride;
            b.row = held.first + y * held.y_step + x * held.x_step;
            b.rows = run;
            output_block(&p->output, ctx, &b, type_is_integer(p->src.type));
        }
}

/* Collects the lines of neighbouring tiles, so that the epilogue gets long blocks. */
INLINE void store_by_epilogue(int m, const struct winograd_params *p, const struct context *ctx,
                              struct block b, int64_t point_stride)
{
    struct spread held = {0};
    for (int64_t r = 0; r < b.rows; r++, b.data += b.stride) {
        struct spread next = spread_of(m, p, b.row + r);
        if (next.first != held.first + held.width || next.height != held.height ||
            next.x_step != 1 || held.width + m > LINE_PIXELS) {
            finish_lines(p, ctx, held, b);
            held = next;
            held.width = 0;
        }
        float *lines = (float *)at(ctx, p->lines) + held.width * b.stride;
        held.width += next.width;
        for (int64_t c = 0; c < b.cols; c += VLEN) {
            vf32 outputs[4][6];
            if (m == 2 && type_is_integer(p->src.type))
                transform_integer_tile(b.data + c, point_stride, outputs);
            else
                transform_tile(m, b.data + c, point_stride, outputs);
            UNROLLED_FOR (int i = 0; i < m * m; i++)
                vf32_store(lines + (i / m * LINE_PIXELS + i % m) * b.stride + c,
                           outputs[i / m][i % m]);
        }
    }
    finish_lines(p, ctx, held, b);
}

/* `b` is the products at the first point: its rows are tiles. */
INLINE void store_outputs_as(int m, const struct winograd_params *p, const struct context *ctx,
                             struct block b, int64_t point_stride)
{
    struct tile to;
    struct block all = {.rows = p->output.epilogue.row_dims[0], .col = b.col, .cols = b.cols};
    if (type_is_integer(p->src.type) || p->output.epilogue.row_rank > 1 ||
        !output_from_tile(&p->output, ctx, &all, &to)) {
        store_by_epilogue(m, p, ctx, b, point_stride);
        return;
    }
    for (int64_t r = 0; r < b.rows; r++, b.data += b.stride) {
        struct spread at = spread_of(m, p, b.row + r);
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
            (type_is_integer(p->src.type) ? multiply_int8 : multiply_f32)(t, rows, vectors);
            t->adds[0].data = t->out;
        }
}

KERNEL(winograd, winograd_params)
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
