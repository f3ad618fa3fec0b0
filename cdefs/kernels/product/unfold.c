#include "include/unfold.h"
#include "kernels/product/pixels.h"

/* One of two nested loops, with its steps in the image and in the columns. */
struct loop {
    int64_t count, image_step, columns_step;
};

INLINE void move(int folds, f32 *image, f32 *columns, struct loop outer, struct loop inner)
{
    for (int64_t i = 0; i < outer.count; i++) {
        f32 *pixel = image + i * outer.image_step, *value = columns + i * outer.columns_step;
        for (int64_t j = 0; j < inner.count; j++)
            if (folds)
                pixel[j * inner.image_step] += value[j * inner.columns_step];
            else
                value[j * inner.columns_step] = pixel[j * inner.image_step];
    }
}

INLINE void walk(int folds, const struct unfold_params *p, const struct context *ctx, int64_t item)
{
    const struct window *d = p->image.windows, *h = d + 1, *w = d + 2;
    const int64_t *strides = p->image.strides, channels = p->image.channels;
    int64_t x0 = take_digit(&item, ceil_div(w->input, p->block_width)) * p->block_width;
    int64_t y0 = take_digit(&item, ceil_div(h->input, p->block_height)) * p->block_height;
    int64_t z = take_digit(&item, d->input);
    int64_t c = take_digit(&item, ceil_div(channels, p->block_channels)) * p->block_channels;
    int64_t group = take_digit(&item, p->groups);
    int64_t height = min64(p->block_height, h->input - y0);
    int64_t width = min64(p->block_width, w->input - x0);
    char *image = (char *)at(ctx, p->image.at) + item * strides[0] +
                  (group * channels + c) * strides[1] + z * strides[2];
    f32 *columns = (f32 *)at(ctx, p->columns) + group * p->group_stride + c * p->channel_stride;
    struct loop across = {min64(p->block_channels, channels - c), strides[1] / 4,
                          p->channel_stride};

    for (int64_t tap = 0; tap < d->kernel * h->kernel * w->kernel; tap++) {
        struct point from = tap_point(d, tap);
        from = (struct point){from.z - d->before, from.y - h->before, from.x - w->before};
        struct range zs = range_inside(from.z - z, d->stride, d->output, 1);
        struct range ys = range_inside(from.y - y0, h->stride, h->output, height);
        struct range xs = range_inside(from.x - x0, w->stride, w->output, width);
        struct loop along = {xs.end - xs.first, w->stride * (strides[4] / 4), p->pixel_stride};
        for (int64_t y = ys.first; zs.first < zs.end && along.count && y < ys.end; y++) {
            f32 *first = (f32 *)(image + (from.y + y * h->stride) * strides[3] +
                                 (from.x + xs.first * w->stride) * strides[4]);
            int64_t pixel = ((item * d->output + zs.first) * h->output + y) * w->output + xs.first;
            f32 *values = columns + tap * p->tap_stride + pixel * p->pixel_stride;
            if (along.count > across.count)
                move(folds, first, values, across, along);
            else
                move(folds, first, values, along, across);
        }
    }
}

KERNEL(unfold, unfold_params)
{
    walk(0, p, ctx, item);
}

KERNEL(fold, unfold_params)
{
    walk(1, p, ctx, item);
}
