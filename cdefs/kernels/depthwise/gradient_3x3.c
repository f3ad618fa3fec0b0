/* The weights' gradient for 3 x 3 taps with no dilation and at most one pixel of padding along the
 * width. All nine sums stay in registers, so each gradient is read once. */
#include "include/depthwise.h"
#include "kernels/product/pixels.h"
#include "simd.h"

/* A band of lines is summed for one vector of channels after another, while it is in the cache. */
enum { BAND_PIXELS = 128 };

/* Where a line's first window starts, and which of its three rows are inside the image. */
struct line {
    uintptr_t x, y;
    struct range rows;
};

/* In bytes. */
struct steps {
    uintptr_t row, col, window, gradient, x_band, y_band;
};

INLINE void add_window(vf32 sums[3][3], uintptr_t x, uintptr_t y, struct steps s, struct range rows,
                       struct range cols, int64_t n)
{
    vf32 gradient = vf32_load_upto((const f32 *)y, n);
    /* What this window's place in the next band will be the first to read. */
    __builtin_prefetch((const void *)(y + s.y_band), 0, 2);
    UNROLLED_FOR (uintptr_t k = 0; k < 4; k++)
        if (k == 3 || s.window != s.col)
            __builtin_prefetch(
                (const void *)(x + s.x_band + (1 + k / 2) * s.row + (1 + k % 2) * s.col), 0, 2);
    UNROLLED_FOR (int i = 0; i < 3; i++)
        if (i >= rows.first && i < rows.end)
            UNROLLED_FOR (int j = 0; j < 3; j++)
                if (j >= cols.first && j < cols.end) {
                    const f32 *from =
                        (const f32 *)(x + (uintptr_t)i * s.row + (uintptr_t)j * s.col);
                    sums[i][j] = vf32_fma(vf32_load_upto(from, n), gradient, sums[i][j]);
                }
}

/* `cols` is cut short before the first window and after the last, where those meet padding. */
INLINE void add_band(const struct line *lines, int64_t count, int64_t width, struct range cols,
                     struct steps s, uintptr_t offset, int64_t n, float *parts, int64_t stride)
{
    const struct range all = {0, 3};
    vf32 sums[3][3] = {{{0}}};
    for (const struct line *line = lines; line < lines + count; line++) {
        uintptr_t x = line->x + offset, y = line->y + offset;
        int64_t left = width - (cols.end < 3);
#define NEXT left--, x += s.window, y += s.gradient
        if (cols.first)
            add_window(sums, x, y, s, line->rows, (struct range){1, 3}, n), NEXT;
        if (line->rows.end - line->rows.first == 3)
            for (; left > 0; NEXT)
                add_window(sums, x, y, s, all, all, n);
        for (; left > 0; NEXT)
            add_window(sums, x, y, s, line->rows, all, n);
        if (cols.end < 3)
            add_window(sums, x, y, s, line->rows, (struct range){0, 2}, n);
    }
    UNROLLED_FOR (int tap = 0; tap < 9; tap++, parts += stride)
        vf32_store_upto(parts, vf32_load_upto(parts, n) + sums[tap / 3][tap % 3], n);
}

/* A line has from 2 to 4096 outputs. */
KERNEL(depthwise_gradient_3x3, depthwise_gradient_params)
{
    const struct window *h = &p->src.windows[1], *w = h + 1;
    int64_t col = take_digit(&item, ceil_div(p->channels, p->block_cols)) * p->block_cols;
    int64_t end_col = min64(col + p->block_cols, p->channels), split = item;
    float *parts = (float *)at(ctx, p->parts) + split * 9 * p->channels;
    for (int64_t tap = 0; tap < 9; tap++)
        memset(parts + tap * p->channels + col, 0, (size_t)(end_col - col) * sizeof(float));
    int64_t band = ceil_div(BAND_PIXELS, w->output);
    struct steps s = {(uintptr_t)p->src.strides[3],
                      (uintptr_t)p->src.strides[4],
                      (uintptr_t)w->stride * (uintptr_t)p->src.strides[4],
                      (uintptr_t)p->gradient.strides[4],
                      (uintptr_t)band * (uintptr_t)h->stride * (uintptr_t)p->src.strides[3],
                      (uintptr_t)band * (uintptr_t)p->gradient.strides[3]};
    struct range cols = {w->before, min64(3, w->input + w->before - (w->output - 1) * w->stride)};

    int64_t next = p->lines * split / p->splits, end = p->lines * (split + 1) / p->splits;
    while (next < end) {
        struct line lines[BAND_PIXELS / 2];
        int64_t count = min64(band, end - next);
        for (struct line *line = lines; line < lines + count; line++, next++) {
            struct point corner;
            locate_pixels(&p->src, (uintptr_t)at(ctx, p->src.at), next * w->output, 1, &line->x,
                          &corner);
            locate_pixels(&p->gradient, (uintptr_t)at(ctx, p->gradient.at), next * w->output, 1,
                          &line->y, NULL);
            line->rows = range_inside(corner.y, 1, 3, h->input);
        }
        for (int64_t c = col; c < end_col; c += VLEN)
            if (c + VLEN <= end_col)
                add_band(lines, count, w->output, cols, s, 4 * (uintptr_t)c, VLEN, parts + c,
                         p->channels);
            else
                add_band(lines, count, w->output, cols, s, 4 * (uintptr_t)c,
                         (end_col - c) & (VLEN - 1), parts + c, p->channels);
    }
}
