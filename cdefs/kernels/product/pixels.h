/* Walks over the output pixels of an image's windows. Addresses are unsigned, because a window's
 * first tap may lie far outside the buffer. */
#pragma once
#include "include/product.h"
#include "kernel.h"

/* Input coordinates, or a tap's distance from the first one. */
struct point {
    int64_t z, y, x;
};

INLINE uintptr_t point_offset(const struct image *image, struct point at)
{
    const int64_t *strides = image->strides;
    return (uintptr_t)at.z * (uintptr_t)strides[2] + (uintptr_t)at.y * (uintptr_t)strides[3] +
           (uintptr_t)at.x * (uintptr_t)strides[4];
}

INLINE struct point tap_point(const struct window *w, int64_t tap)
{
    if (tap == 0)
        return (struct point){0, 0, 0};
    int64_t x = take_digit(&tap, w[2].kernel), y = take_digit(&tap, w[1].kernel);
    return (struct point){tap * w[0].dilation, y * w[1].dilation, x * w[2].dilation};
}

INLINE int is_inside(const struct window *w, struct point corner, struct point tap)
{
    return ((uint64_t)(corner.z + tap.z) < (uint64_t)w[0].input) &
           ((uint64_t)(corner.y + tap.y) < (uint64_t)w[1].input) &
           ((uint64_t)(corner.x + tap.x) < (uint64_t)w[2].input);
}

/* The first tap of each of `count` pixels from `first` on: its address, and its coordinates unless
 * `corners` is null. */
static inline void locate_pixels(const struct image *image, uintptr_t base, int64_t first,
                                 int64_t count, uintptr_t *addresses, struct point *corners)
{
    const struct window *w = image->windows;
    int64_t x = take_digit(&first, w[2].output), y = take_digit(&first, w[1].output);
    int64_t z = take_digit(&first, w[0].output), n = first;
    uintptr_t step = (uintptr_t)w[2].stride * (uintptr_t)image->strides[4];
    for (int64_t i = 0; i < count; x = 0) {
        struct point corner = {z * w[0].stride - w[0].before, y * w[1].stride - w[1].before,
                               x * w[2].stride - w[2].before};
        uintptr_t address = base + (uintptr_t)(n * image->strides[0]) + point_offset(image, corner);
        int64_t end = min64(count, i + w[2].output - x);
        for (int64_t j = i; corners && j < end; j++, corner.x += w[2].stride)
            corners[j] = corner;
        for (; i + 4 <= end; i += 4)
            UNROLLED_FOR (int j = 0; j < 4; j++, address += step)
                addresses[i + j] = address;
        for (; i < end; i++, address += step)
            addresses[i] = address;
        if (++y == w[1].output) {
            y = 0;
            if (++z == w[0].output) {
                z = 0;
                n++;
            }
        }
    }
}

/* Of the indices below `count`, the range for which start + index * step is from 0 to size - 1. */
struct range {
    int64_t first, end;
};

INLINE struct range range_inside(int64_t start, int64_t step, int64_t count, int64_t size)
{
    int64_t first = start < 0 ? min64(count, ceil_div(-start, step)) : 0;
    int64_t end = start + (count - 1) * step < size ? count
                  : start < size                    ? ceil_div(size - start, step)
                                                    : 0;
    return (struct range){first, max64(first, end)};
}
