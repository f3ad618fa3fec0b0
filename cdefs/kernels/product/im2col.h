#pragma once
#include "kernels/product/pixels.h"
#include "kernels/product/words.h"

/* For a run of output pixels, elements `first` to `first + count` of one tap, as words. */
struct column_copy {
    const struct image *image;
    const uintptr_t *addresses;
    const struct point *corners;
    int64_t pixels;
    enum word word;
    int32_t padding;
    int64_t dst_stride;
};

/* Copies pixels that are evenly spaced in one call, and fills in those that are padding. */
static inline void copy_tap(const struct column_copy *c, int64_t tap, int64_t first, int64_t count,
                            char *dst)
{
    const struct image *image = c->image;
    struct point point = tap_point(image->windows, tap);
    uintptr_t offset = point_offset(image, point) + (uintptr_t)(first * image->strides[1]);
    for (int64_t i = 0, end; i < c->pixels; i = end) {
        end = i + 1;
        if (!is_inside(image->windows, c->corners[i], point)) {
            fill_words(dst + i * c->dst_stride, ceil_div(count, per_word(c->word)), c->padding);
            continue;
        }
        uintptr_t step = end < c->pixels ? c->addresses[end] - c->addresses[i] : 0;
        while (end < c->pixels && c->addresses[end] - c->addresses[end - 1] == step &&
               is_inside(image->windows, c->corners[end], point))
            end++;
        struct runs r = {(const char *)(c->addresses[i] + offset),
                         dst + i * c->dst_stride,
                         end - i,
                         end - i > 1 ? (int64_t)step : 0,
                         c->dst_stride,
                         count,
                         image->strides[1]};
        gather_words(c->word, image->type, &r, c->padding);
    }
}
