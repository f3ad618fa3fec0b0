/* How the channels-last kernels walk a row of outputs: in runs whose windows have one shape. */
#pragma once
#include "kernels/pooling/pooling.h"

/* Outputs `col` to `col_end` of one row, over some channels. */
struct pooled_row {
    const char *src; /* the first channel, at the first row of the windows */
    struct taps depth, height;
    int64_t n, od, oh, col, col_end, channel, channels, rows_left;
};

/* `pixels` outputs, `step` bytes apart in the source. `offsets` lists some of a window's taps. */
struct run {
    const char *src;
    struct taps width;
    int64_t pixels, step, channels, total, count, furthest;
    float divisor, inverse;
    int64_t offsets[POOLING_TAPS];
    int32_t indices[POOLING_TAPS];
};

/* A run for whole windows and one for clipped ones, each with the shape that its list is for. */
struct runs {
    struct run run[2];
    int64_t listed[2][3];
};

INLINE void forget_lists(struct runs *runs)
{
    memset(runs->listed, 0xff, sizeof runs->listed);
}

INLINE void locate_row(const struct pooling_params *p, const struct context *ctx,
                       struct pooled_row *r)
{
    const int64_t *strides = p->src.strides;
    r->depth = taps_of(p, 0, r->od);
    r->height = taps_of(p, 1, r->oh);
    int64_t offset =
        r->n * strides[0] + r->channel + r->depth.start * strides[2] + r->height.start * strides[3];
    r->src = (const char *)at(ctx, p->src.at) + offset * type_size(p->src.type);
}

/* Rows count over batch, depth and height. */
INLINE struct pooled_row first_row(const struct pooling_params *p, const struct context *ctx,
                                   int64_t item)
{
    const int64_t *dims = p->dst.dims;
    struct pooled_row r;
    r.channel = take_digit(&item, ceil_div(dims[1], p->block_channels)) * p->block_channels;
    r.channels = min64(p->block_channels, dims[1] - r.channel);
    r.col = take_digit(&item, ceil_div(dims[4], p->block_cols)) * p->block_cols;
    r.col_end = min64(r.col + p->block_cols, dims[4]);
    r.n = item * p->block_rows;
    r.rows_left = min64(p->block_rows, dims[0] * dims[2] * dims[3] - r.n);
    r.oh = take_digit(&r.n, dims[3]);
    r.od = take_digit(&r.n, dims[2]);
    locate_row(p, ctx, &r);
    return r;
}

/* Returns zero after the item's last row. */
INLINE int next_row(const struct pooling_params *p, const struct context *ctx, struct pooled_row *r)
{
    if (--r->rows_left == 0)
        return 0;
    if (++r->oh == p->dst.dims[3] && (r->oh = 0, ++r->od == p->dst.dims[2]))
        r->od = 0, r->n++;
    locate_row(p, ctx, r);
    return 1;
}

/* Where one of the row's outputs lies in dst or in the workspace. */
INLINE char *output_at(const struct context *ctx, const struct tensor *t,
                       const struct pooled_row *r, int64_t col)
{
    int64_t offset = r->n * t->strides[0] + r->channel + r->od * t->strides[2] +
                     r->oh * t->strides[3] + col * t->strides[4];
    return (char *)at(ctx, t->at) + offset * type_size(t->type);
}

/* Lists as many taps as fit, from number `first` of those inside the input. */
static inline void list_taps(const struct pooling_params *p, const struct pooled_row *r,
                             struct run *run, int64_t first)
{
    const struct window *w = p->windows;
    int64_t steps[3], x = 0, y = 0, z = first, furthest = 0;
    int64_t count = min64(run->total - first, POOLING_TAPS);
    for (int axis = 0; axis < 3; axis++)
        steps[axis] = (int64_t)((uint64_t)w[axis].dilation * (uint64_t)p->src.strides[2 + axis] *
                                (uint64_t)type_size(p->src.type));
    if (first) {
        x = take_digit(&z, run->width.count);
        y = take_digit(&z, r->height.count);
    }
    for (int64_t t = 0; t < count; t++) {
        run->offsets[t] = z * steps[0] + y * steps[1] + x * steps[2];
        furthest = max64(furthest, run->offsets[t]);
        if (p->workspace.at.slot)
            run->indices[t] =
                (int32_t)(((r->depth.first + z) * w[1].kernel + r->height.first + y) * w[2].kernel +
                          run->width.first + x);
        if (++x == run->width.count && (x = 0, ++y == r->height.count))
            y = 0, z++;
    }
    run->count = count;
    run->furthest = furthest;
}

/* The longest run that starts at output `col`. */
INLINE struct run *start_run(const struct pooling_params *p, const struct pooled_row *r,
                             int64_t col, struct runs *runs)
{
    const struct window *w = &p->windows[2];
    int64_t stride = p->src.strides[4] * type_size(p->src.type);
    struct taps width = taps_of(p, 2, col);
    struct run *run = &runs->run[width.count == w->kernel];
    int64_t *listed = runs->listed[width.count == w->kernel];
    run->pixels = 1;
    if (width.count == w->kernel) {
        int64_t room = input_end(w) - 1 - width.start - (w->kernel - 1) * w->dilation;
        run->pixels = min64(room / w->stride + 1, r->col_end - col);
    }
    run->src = r->src + width.start * stride;
    run->width = width;
    run->step = run->pixels > 1 ? w->stride * stride : 0;
    run->channels = r->channels;
    run->total = r->depth.count * r->height.count * width.count;
    run->divisor = (float)r->depth.divisor * (float)r->height.divisor * (float)width.divisor;
    run->divisor = run->divisor ? run->divisor : 1;
    run->inverse = 1 / run->divisor;
    if (p->workspace.at.slot || listed[0] != r->depth.count || listed[1] != r->height.count ||
        listed[2] != width.count)
        list_taps(p, r, run, 0);
    listed[0] = r->depth.count, listed[1] = r->height.count, listed[2] = width.count;
    return run;
}
