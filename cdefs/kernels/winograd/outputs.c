#include "kernels/winograd/outputs.h"
#include "kernels/winograd/integers.h"

INLINE void transform_line(int m, int integer, vf32 y[6])
{
    if (integer)
        transform_integer_products(m, y);
    else
        transform_products(m, y);
}

/* Transforms one vector of one tile's products into outputs. Both are s32 if `integer`. */
INLINE void transform_tile(int m, int integer, const float *products, int64_t point_stride,
                           vf32 outputs[4][6])
{
    vf32 columns[6][6];
    UNROLLED_FOR (int x = 0; x < m + 2; x++) {
        UNROLLED_FOR (int y = 0; y < m + 2; y++)
            columns[x][y] = vf32_load(products + (y * (m + 2) + x) * point_stride);
        transform_line(m, integer, columns[x]);
    }
    UNROLLED_FOR (int y = 0; y < m; y++) {
        UNROLLED_FOR (int x = 0; x < m + 2; x++)
            outputs[y][x] = columns[x][y];
        transform_line(m, integer, outputs[y]);
        if (integer)
            UNROLLED_FOR (int x = 0; x < m; x++)
                outputs[y][x] = (vf32)unscaled_sum(m, (vu32)outputs[y][x]);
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
            if (type_is_integer(p->src.type))
                transform_tile(m, 1, b.data + c, point_stride, outputs);
            else
                transform_tile(m, 0, b.data + c, point_stride, outputs);
            UNROLLED_FOR (int i = 0; i < m * m; i++)
                vf32_store(lines + (i / m * LINE_PIXELS + i % m) * b.stride + c,
                           outputs[i / m][i % m]);
        }
    }
    finish_lines(p, ctx, held, b);
}

INLINE void store_outputs_as(int m, const struct winograd_params *p, const struct context *ctx,
                             struct block b, int64_t point_stride)
{
    struct tile to;
    if (type_is_integer(p->src.type) || !stores_anywhere(p, ctx, &b, &to)) {
        store_by_epilogue(m, p, ctx, b, point_stride);
        return;
    }
    for (int64_t r = 0; r < b.rows; r++, b.data += b.stride) {
        struct spread at = spread_of(m, p, b.row + r);
        for (int64_t c = 0; c < b.cols; c += VLEN) {
            vf32 outputs[4][6];
            transform_tile(m, 0, b.data + c, point_stride, outputs);
            if (at.height == m && at.width == m && !to.adds[2].data)
                store_fused(m, 1, &to, at, c, outputs);
            else
                store_fused(m, 0, &to, at, c, outputs);
        }
    }
}

void store_outputs(const struct winograd_params *p, const struct context *ctx,
                   const struct block *b, int64_t point_stride)
{
    if (p->m == 2)
        store_outputs_as(2, p, ctx, *b, point_stride);
    else
        store_outputs_as(4, p, ctx, *b, point_stride);
}
