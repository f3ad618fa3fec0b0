/* What depthwise.c and small_groups.c share: finding an item's outputs, and storing them. */
#pragma once
#include "include/depthwise.h"
#include "kernels/product/pixels.h"
#include "kernels/product/zero_points.h"

enum { RUN = DEPTHWISE_RUN };

/* An item's outputs, and the line of them that is being computed. */
struct line {
    const struct depthwise_params *p;
    const struct context *ctx;
    uintptr_t image;
    struct point corner;
    struct range kd, kh;
    int64_t first_row, y, height, width, col, cols;
    const float *weights;
    vf32 zero_point;
    struct tile to;
};

INLINE void start_item(struct line *l, const struct depthwise_params *p, const struct context *ctx,
                       int64_t item)
{
    const struct window *w = p->src.windows;
    l->p = p;
    l->ctx = ctx;
    l->col = take_digit(&item, ceil_div(p->cols, p->block_cols)) * p->block_cols;
    int64_t x = take_digit(&item, ceil_div(w[2].output, p->block_width)) * p->block_width;
    l->y = take_digit(&item, ceil_div(w[1].output, p->block_height)) * p->block_height;
    l->first_row = (item * w[1].output + l->y) * w[2].output + x;
    l->corner.z = take_digit(&item, w[0].output) * w[0].stride - w[0].before;
    l->corner.x = x * w[2].stride - w[2].before;
    l->kd = range_inside(l->corner.z, w[0].dilation, w[0].kernel, w[0].input);
    l->image = (uintptr_t)at(ctx, p->src.at) + (uintptr_t)(item * p->src.strides[0]);
    l->height = min64(p->block_height, w[1].output - l->y);
    l->width = min64(p->block_width, w[2].output - x);
    l->cols = min64(p->block_cols, p->cols - l->col);
    l->weights = (const float *)at(ctx, p->weights) +
                 l->col * p->src.channels * w[0].kernel * w[1].kernel * w[2].kernel;
    l->zero_point = vf32_splat((float)(int32_t)source_zero_point(&p->output, ctx, 0, 0));
}

INLINE vf32 centred(enum data_type type, vf32 x, vf32 zero_point)
{
    return type_is_integer(type) ? x - zero_point : x;
}

typedef void line_fn(const struct line *l, void *state);

/* Calls `convolve` for each line, from the top down, and finishes what it stores through `to`. */
INLINE void convolve_lines(struct line *l, line_fn *convolve, void *state)
{
    const struct depthwise_params *p = l->p;
    const struct window *h = &p->src.windows[1], *w = h + 1;
    for (int64_t y = 0; y < l->height; y += p->sum_lines) {
        int64_t together = min64(p->sum_lines, l->height - y);
        struct block b = {at(l->ctx, p->sums), p->block_cols, l->first_row + y * w->output,
                          together * l->width, l->col,        l->cols};
        int stored =
            !type_is_integer(p->src.type) && output_from_tile(&p->output, l->ctx, &b, &l->to);
        if (!stored)
            l->to = (struct tile){
                .low = -INFINITY, .high = INFINITY, .out = b.data, .out_stride = b.stride};
        for (int64_t i = y; i < y + together; i++) {
            l->corner.y = (l->y + i) * h->stride - h->before;
            l->kh = range_inside(l->corner.y, h->dilation, h->kernel, h->input);
            convolve(l, state);
            l->to.out = (f32 *)l->to.out + l->width * l->to.out_stride;
            if (l->to.adds[2].data)
                l->to.adds[2].data =
                    (const f32 *)l->to.adds[2].data + l->width * l->to.adds[2].stride;
        }
        if (!stored)
            output_block(&p->output, l->ctx, &b, 0);
        else if (p->output.fusion.activations)
            activate_block(&p->output, l->ctx, &b);
    }
}

/* Adds the `i`th input of a run to each sum that it reaches, so that it is loaded only once. */
INLINE void add_input(int taps, int stride, vf32 sum[RUN], int i, vf32 input, const vf32 *weights)
{
    UNROLLED_FOR (int k = 0; k < taps; k++)
        if (i >= k && (i - k) % stride == 0 && (i - k) / stride < RUN)
            ACCUMULATE(sum[(i - k) / stride], input, weights[k]);
}

/* Prefetches what this run will need on the next line. The hardware's prefetcher does not follow
 * this order. */
INLINE void prefetch_next_line(const struct line *l, int64_t done, int64_t c)
{
    if (c % 16)
        return;
    const struct image *src = &l->p->src;
    const struct window *w = src->windows;
    struct point next = {l->corner.z + (w[0].kernel - 1) * w[0].dilation,
                         l->corner.y + (w[1].kernel - 1) * w[1].dilation + 1,
                         l->corner.x + done * w[2].stride};
    uintptr_t inputs = l->image + point_offset(src, next) + (uintptr_t)(4 * (l->col + c));
    for (int64_t y = 0; y < min64(w[1].stride, 2); y++, inputs += (uintptr_t)src->strides[3])
        for (int64_t x = 0; x < RUN * min64(w[2].stride, 2); x++)
            __builtin_prefetch((const void *)(inputs + (uintptr_t)(x * src->strides[4])), 0, 2);
    for (int64_t x = done + w[2].output; x < done + w[2].output + RUN; x++)
        __builtin_prefetch(
            (const void *)((uintptr_t)l->to.out + 4 * (uintptr_t)(x * l->to.out_stride + c)), 1, 2);
}

INLINE void store_sums(vf32 sum[RUN], const struct tile *to, int64_t row, int64_t col,
                       int64_t count, int has_high)
{
    const f32 *bias = to->adds[1].data, *addend = to->adds[2].data;
    vf32 add = bias ? vf32_load(bias + col) : vf32_splat(-0.0f);
    vf32 low = vf32_splat(to->low), high = vf32_splat(to->high);
    int64_t stride = to->out_stride;
    f32 *out = (f32 *)to->out + row * stride + col;
    UNROLLED_FOR (int i = 0; i < RUN; i++, out += stride)
        if (i < count) {
            OPAQUE(out);
            vf32 x = sum[i] + add;
            if (addend) {
                OPAQUE(row);
                x += vf32_load(addend + (row + i) * to->adds[2].stride + col);
            }
            vf32_store(out, has_high ? vf32_clamp(x, low, high) : vf32_max(low, x));
        }
}

/* Stores one vector of channels for the run that starts `done` outputs into the line. */
INLINE void store_run(vf32 sum[RUN], const struct line *l, int64_t done, int64_t col)
{
    if (l->width - done < RUN || l->to.adds[2].data)
        store_sums(sum, &l->to, done, col, l->width - done, 1);
    else if (l->to.high < INFINITY)
        store_sums(sum, &l->to, done, col, RUN, 1);
    else
        store_sums(sum, &l->to, done, col, RUN, 0);
}
