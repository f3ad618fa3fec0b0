/* One item of `struct col2im_params`, for f32 or integer words. */
#pragma once
#include "include/gemm.h"
#include "kernels/product/pixels.h"
#include "kernels/product/words.h"
#include "kernels/product/zero_points.h"

struct col2im {
    const struct col2im_params *p;
    const struct context *ctx;
    tile_fn *multiply;
    float *sums; /* [height][width][stride] */
    int64_t width, stride, first_channel;
    uint32_t z;

    /* The source pixels being processed, each with the line and column of the sums that its first
     * tap reaches. */
    int64_t count, lines[MAX_BLOCK_ROWS], xs[MAX_BLOCK_ROWS];
    uintptr_t addresses[MAX_BLOCK_ROWS];
    uint32_t row_terms[MAX_BLOCK_ROWS];
};

/* Adds a panel of products, whose first column is `col`, to the pixels that they belong to. */
INLINE void scatter(const struct col2im *c, const float *products, int64_t col, int64_t cols,
                    int integer)
{
    const struct col2im_params *p = c->p;
    for (int64_t done = 0, count; done < cols; done += count) {
        int64_t kw = col + done, channel = take_digit(&kw, p->channels);
        int64_t reach = kw * p->src.windows[2].dilation;
        count = min64(VLEN - channel % VLEN, min64(p->channels - channel, cols - done));
        vs32 used = vs32_iota() < (int32_t)count;
        vu32 v = {0};
        if (integer && p->output.weights_zero_point)
            v = weights_zero_points(&p->output, c->ctx, 0, c->first_channel + channel, count);
        for (int64_t r = 0; r < c->count; r++) {
            if ((uint64_t)(c->xs[r] + reach) >= (uint64_t)c->width)
                continue;
            float *sum = c->sums + (c->lines[r] + c->xs[r] + reach) * c->stride + channel;
            vu32 x = (vu32)vs32_load(products + r * TILE_N + done);
            if (integer)
                vs32_store(sum,
                           (vs32)((vu32)vs32_load(sum) + ((x - v * c->row_terms[r]) & (vu32)used)));
            else
                vf32_store(sum, vf32_load(sum) + (vf32)(x & (vu32)used));
        }
    }
}

INLINE void gather_rows(const struct col2im *c, uintptr_t *rows, int64_t word, int64_t depth)
{
    const struct col2im_params *p = c->p;
    int64_t first = word * per_word(p->word), stride = (ceil_div(depth, 16) | 1) * 64;
    for (int64_t r = 0; r < c->count; r++) {
        struct runs run = {.src = (const char *)c->addresses[r] + first * p->src.strides[1],
                           .dst = (char *)at(c->ctx, p->columns) + r * stride,
                           .runs = 1,
                           .count = min64(depth * per_word(p->word), p->src.channels - first),
                           .element_stride = p->src.strides[1]};
        gather_words(p->word, p->src.type, &run, word_of(p->word, (int32_t)c->z));
        rows[r] = (uintptr_t)run.dst;
    }
}

/* Multiplies the pixels in hand by one matrix, and lets go of them. */
INLINE void flush_pixels(struct col2im *c, const char *weights, int integer)
{
    const struct col2im_params *p = c->p;
    int64_t all_cols = p->src.windows[2].kernel * p->channels;
    const s32 *weight_sums = (const s32 *)weights + ceil_div(all_cols, VLEN) * VLEN * p->depth;
    for (int64_t word = 0; word < p->depth; word += p->block_depth) {
        uintptr_t gathered[MAX_BLOCK_ROWS];
        int64_t offset = 4 * word;
        struct tile t = {.rows = c->addresses,
                         .offsets = &offset,
                         .taps = 1,
                         .depth = min64(p->block_depth, p->depth - word),
                         .step = 4,
                         .out = at(c->ctx, p->products),
                         .out_stride = TILE_N};
        if (p->columns.slot != SLOT_NONE) {
            gather_rows(c, gathered, word, t.depth);
            t.rows = gathered;
            offset = 0;
        }
        for (int64_t r = 0; integer && r < c->count; r++)
            c->row_terms[r] = !p->output.weights_zero_point
                                  ? 0
                                  : sum_words(p->word, (const char *)t.rows[r] + offset, t.depth) -
                                        (uint32_t)(t.depth * per_word(p->word)) * c->z;
        for (int64_t col = 0; col < all_cols; col += TILE_N) {
            int64_t cols = min64(TILE_N, all_cols - col), vectors = ceil_div(cols, VLEN);
            _Alignas(vs32) int32_t term[TILE_N];
            if (c->z && word == 0) {
                source_term(term, c->z, weight_sums + col, cols);
                t.adds[0].data = term;
            }
            t.weights = weights + 4 * (col * p->depth + word * vectors * VLEN);
            t.prefetch = (uintptr_t)t.weights + (uintptr_t)(4 * TILE_N * p->depth);
            t.prefetch_bytes = 4 * TILE_N * t.depth;
            c->multiply(&t, c->count, vectors);
            scatter(c, t.out, col, cols, integer);
        }
    }
    c->count = 0;
}

INLINE void col2im_run(const struct col2im_params *p, const struct context *ctx, int64_t item,
                       tile_fn *multiply, int integer)
{
    const struct window *d = &p->src.windows[0], *h = d + 1, *w = d + 2;
    const int64_t *strides = p->src.strides;
    int64_t x0 = take_digit(&item, ceil_div(w->input, p->block_width)) * p->block_width;
    int64_t y0 = take_digit(&item, ceil_div(h->input, p->block_height)) * p->block_height;
    int64_t z0 = take_digit(&item, d->input), group = take_digit(&item, p->groups), n = item;
    int64_t height = min64(p->block_height, h->input - y0);

    struct col2im c;
    c.p = p;
    c.ctx = ctx;
    c.multiply = multiply;
    c.sums = at(ctx, p->sums);
    c.width = min64(p->block_width, w->input - x0);
    c.stride = ceil_div(p->channels, VLEN) * VLEN;
    c.first_channel = group * p->channels;
    c.z = integer ? source_zero_point(&p->output, ctx, 0, p->shift) : 0;
    c.count = 0;
    memset(c.sums, 0, (size_t)(height * c.width * c.stride + VLEN) * sizeof(float));

    int64_t reach = (w->kernel - 1) * w->dilation;
    struct range xs = range_inside(reach - w->before - x0, w->stride, w->output, c.width + reach);
    uintptr_t src = (uintptr_t)at(ctx, p->src.at) +
                    (uintptr_t)(n * strides[0] + group * p->src.channels * strides[1]);
    for (int64_t kd = 0; kd < d->kernel; kd++) {
        int64_t z = z0 + d->before - kd * d->dilation;
        if (z < 0 || z % d->stride || z / d->stride >= d->output)
            continue;
        for (int64_t kh = 0; kh < h->kernel; kh++) {
            const char *weights = (const char *)at(ctx, p->weights) +
                                  ((group * d->kernel + kd) * h->kernel + kh) * p->matrix_bytes;
            int64_t top = kh * h->dilation - h->before - y0;
            struct range ys = range_inside(top, h->stride, h->output, height);
            for (int64_t y = ys.first; y < ys.end; y++)
                for (int64_t x = xs.first; x < xs.end; x++) {
                    c.addresses[c.count] =
                        src + point_offset(&p->src, (struct point){z / d->stride, y, x});
                    c.lines[c.count] = (top + y * h->stride) * c.width;
                    c.xs[c.count++] = x * w->stride - w->before - x0;
                    if (c.count == MAX_BLOCK_ROWS || (y == ys.end - 1 && x == xs.end - 1))
                        flush_pixels(&c, weights, integer);
                }
        }
    }
    for (int64_t y = 0; y < height; y++) {
        int64_t row = ((n * d->input + z0) * h->input + y0 + y) * w->input + x0;
        struct block b = {
            c.sums + y * c.width * c.stride, c.stride, row, c.width, c.first_channel, p->channels};
        output_block(&p->output, ctx, &b, integer);
    }
}
