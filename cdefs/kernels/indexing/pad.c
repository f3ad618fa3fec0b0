#include "include/indexing.h"
#include "integers.h"
#include "kernels/copy/items.h"
#include "kernels/rowwise/rows.h"

/* The index in src that an index in dst reads, or -1 for the constant. */
INLINE int64_t source_of(enum pad_mode mode, const struct pad_axis *a, int64_t index)
{
    int64_t i = index - a->before, size = a->src_size;
    if (i >= 0 && i < size)
        return i;
    if (mode == PAD_CONSTANT)
        return -1;
    if (mode == PAD_EDGE || size == 1)
        return i < 0 ? 0 : size - 1;
    int64_t period = mode == PAD_WRAP ? size : 2 * size - 2;
    if (i < -period || i >= 2 * period)
        i %= period;
    i += i < 0 ? period : i >= period ? -period : 0;
    return i < size ? i : period - i;
}

INLINE void fill(char *to, vu8 value, int64_t bytes)
{
    for (int64_t i = 0; i < bytes; i += VBYTES)
        vu8_store_upto(to + i, value, bytes - i);
}

/* Elements [first, end) of a row of dst, which lie in its padding. */
INLINE void pad_border(int64_t size, const struct pad_params *p, const char *from, char *to,
                       int64_t first, int64_t end)
{
    const struct pad_axis *last = &p->axes[p->rank - 1];
    int64_t unit = p->unit;
    if (first >= end)
        return;
    if (p->mode == PAD_CONSTANT) {
        fill(to + first * size, lanes_splat(size, p->value), (end - first) * size);
    } else if (unit == 1) {
        for (int64_t i = first; i < end; i++)
            memcpy(to + i * size, from + source_of(p->mode, last, i) * size, (size_t)size);
    } else {
        for (int64_t index = first / unit; first < end; index++) {
            int64_t skipped = first - index * unit, count = min64(unit - skipped, end - first);
            copy_run(to + first * size,
                     from + (source_of(p->mode, last, index) * unit + skipped) * size,
                     count * size);
            first += count;
        }
    }
}

enum { SHORT_ROW = 12 };

/* Whole short rows, a column at a time. Those of src are `step` elements apart. */
INLINE void pad_columns(int64_t size, const struct pad_params *p, const char *from, int64_t step,
                        char *to, int64_t rows)
{
    int64_t cols = p->grid.cols;
    for (int64_t c = 0; c < cols; c++) {
        int64_t source = source_of(p->mode, &p->axes[p->rank - 1], c / p->unit);
        const char *x =
            source < 0 ? (const char *)&p->value : from + (source * p->unit + c % p->unit) * size;
        int64_t x_step = source < 0 ? 0 : step * size;
        _Pragma("GCC unroll 4") for (int64_t r = 0; r < rows; r++)
            memcpy(to + (r * cols + c) * size, x + r * x_step, (size_t)size);
    }
}

INLINE void pad_rows(int64_t size, const struct pad_params *p, const struct context *ctx,
                     struct patch b)
{
    const struct pad_axis *axes = p->axes, *last = &axes[p->rank - 1];
    int64_t index[MAX_DIMS], rest = b.row, end = b.col + b.cols;
    for (int d = p->rank - 2; d >= 0; d--)
        index[d] = take_digit(&rest, axes[d].dst_size);
    /* The part of the patch's columns that is not padding. */
    int64_t shift = last->before * p->unit, inside = min64(max64(shift, b.col), end);
    int64_t beyond = min64(max64(shift + last->src_size * p->unit, inside), end);
    char *to = (char *)at(ctx, p->dst) + b.row * p->grid.cols * size;
    for (int64_t r = 0; r < b.rows; r++, to += p->grid.cols * size) {
        int64_t offset = 0, is_constant = 0;
        for (int d = 0; d < p->rank - 1; d++) {
            int64_t source = source_of(p->mode, &axes[d], index[d]);
            is_constant |= source < 0;
            offset += source * axes[d].src_stride;
        }
        /* The rows from this one on whose sources are evenly spaced. */
        int64_t even = 0, d = p->rank - 2;
        if (p->grid.cols <= SHORT_ROW && d >= 0 && !is_constant && index[d] >= axes[d].before)
            even = min64(b.rows - r, axes[d].before + axes[d].src_size - index[d]);
        if (even >= 8) {
            pad_columns(size, p, (const char *)at(ctx, p->src) + offset * size, axes[d].src_stride,
                        to, even);
            r += even - 1, index[d] += even - 1, to += (even - 1) * p->grid.cols * size;
        } else if (is_constant) {
            pad_border(size, p, NULL, to, b.col, end);
        } else {
            const char *from = (const char *)at(ctx, p->src) + offset * size;
            pad_border(size, p, from, to, b.col, inside);
            copy_run(to + inside * size, from + (inside - shift) * size, (beyond - inside) * size);
            pad_border(size, p, from, to, beyond, end);
        }
        for (; d >= 0 && ++index[d] == axes[d].dst_size; d--)
            index[d] = 0;
    }
}

KERNEL(pad, pad_params)
{
    struct patch b = take_patch(&p->grid, &item);
#define PAD(size) pad_rows(size, p, ctx, b)
    FOR_SIZE(type_size(p->type), PAD)
}
