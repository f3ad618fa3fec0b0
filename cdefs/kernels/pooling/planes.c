/* Pooling of channels-first tensors whose windows are wide enough to fill vectors. */
#include "kernels/pooling/overflow.h"

/* Sums go into double precision this often, which also keeps sums of codes exact. */
enum { PIECE = 256 * VLEN };

/* One window, part of the way through. `a` and `b` hold the last `pending` lanes. */
struct partial {
    vf32 a, b;
    double total;
    int64_t pending;
};

INLINE struct partial start_window(int is_max)
{
    return (struct partial){pool_start(is_max), pool_start(is_max), 0, 0};
}

INLINE void add_run(enum data_type type, int is_max, struct partial *w, const char *src,
                    int64_t count, const struct coding *coding)
{
    int64_t size = type_size(type);
    for (int64_t i = 0; i < count;) {
        int64_t start = i, end = min64(i + PIECE, count);
        for (; i + 2 * VLEN <= end; i += 2 * VLEN) {
            w->a = pool_step(is_max, w->a, load_taps(type, src + i * size, VLEN, coding));
            w->b = pool_step(is_max, w->b, load_taps(type, src + (i + VLEN) * size, VLEN, coding));
        }
        for (; i < end; i += VLEN) {
            vf32 x = load_taps(type, src + i * size, end - i, coding);
            x = vf32_select(vs32_iota() < (int32_t)(end - i), x, pool_start(is_max));
            w->a = pool_step(is_max, w->a, x);
        }
        if (!is_max && (w->pending += i - start) >= PIECE)
            *w = (struct partial){.total = w->total + vf32_sum(w->a + w->b)};
    }
}

INLINE float finish_window(int is_max, const struct partial *w, double divisor)
{
    vf32 x = pool_step(is_max, w->a, w->b);
    if (is_max)
        return vs32_any(x != x) ? NAN : vf32_largest(x);
    return (float)((w->total + vf32_sum(x)) / (divisor ? divisor : 1));
}

INLINE float reduce_plane(enum data_type type, int is_max, const char *src, int64_t count,
                          const struct coding *coding)
{
    struct partial w = start_window(is_max);
    add_run(type, is_max, &w, src, count, coding);
    return finish_window(is_max, &w, (double)count);
}

/* Global pooling of contiguous planes. The epilogue's columns are the channels. */
KERNEL(pooling_planes, pooling_params)
{
    _Alignas(vf32) float data[POOLING_CHANNELS];
    const int64_t *dims = p->src.dims, *strides = p->src.strides;
    int64_t first = take_digit(&item, ceil_div(dims[1], p->block_channels)) * p->block_channels;
    int64_t channels = min64(p->block_channels, dims[1] - first), size = type_size(p->src.type);
    int64_t count = dims[2] * dims[3] * dims[4];
    const char *src = (const char *)at(ctx, p->src.at) + item * strides[0] * size;
    struct coding coding = coding_of(p, ctx);
    vf32_store(data + (channels - 1) / VLEN * VLEN, (vf32){0});
#define PLANES(type)                                                                               \
    for (int64_t c = 0; c < channels; c++) {                                                       \
        const char *plane = src + (first + c) * strides[1] * size;                                 \
        data[c] = coding.size * (p->algorithm == POOLING_MAX                                       \
                                     ? reduce_plane(type, 1, plane, count, &coding)                \
                                     : reduce_plane(type, 0, plane, count, &coding));              \
    }
    FOR_POOLED_TYPE(p->src.type, PLANES);
    if (may_have_overflowed(p, data, 1, channels, channels))
        for (int64_t c = 0; c < channels; c++)
            mend_average(p, ctx, (int64_t[]){item, first + c, 0, 0, 0}, data + c);
    struct block block = {data, POOLING_CHANNELS, item, 1, first, channels};
    epilogue_apply(&p->epilogue, ctx, &block);
}

/* `count` runs, `step` bytes apart, that each have `n` elements: less than a vector. */
INLINE void add_short_runs(enum data_type type, int is_max, struct partial *w, const char *src,
                           int64_t step, int64_t count, int64_t n, const struct coding *coding)
{
    vf32 x = pool_start(is_max);
    for (int64_t y = 0; y < count; y++)
        x = pool_step(is_max, x, load_taps(type, src + y * step, n & (VLEN - 1), coding));
    w->b = pool_step(is_max, w->b, vf32_select(vs32_iota() < (int32_t)n, x, pool_start(is_max)));
}

/* Fills one row of a block, whose columns are outputs along the width. */
INLINE void reduce_windows(enum data_type type, int is_max, const struct pooling_params *p,
                           const char *src, int64_t row, const struct block *b, float *to,
                           const struct coding *coding)
{
    const int64_t *dims = p->dst.dims, *strides = p->src.strides, size = type_size(type);
    struct taps height = taps_of(p, 1, take_digit(&row, dims[3]));
    struct taps depth = taps_of(p, 0, take_digit(&row, dims[2]));
    src += strided_offset(row, 2, dims, strides) * size;
    for (int64_t c = 0; c < b->cols; c++) {
        struct taps width = taps_of(p, 2, b->col + c);
        struct partial w = start_window(is_max);
        int64_t rest = depth.count * height.count <= PIECE / VLEN ? width.count % VLEN : 0;
        int64_t whole = width.count - rest,
                step = height.count > 1 ? p->windows[1].dilation * strides[3] * size : 0;
        for (int64_t z = 0; z < depth.count; z++) {
            int64_t start = (depth.start + z * p->windows[0].dilation) * strides[2] +
                            height.start * strides[3] + width.start;
            for (int64_t y = 0; whole && y < height.count; y++)
                add_run(type, is_max, &w, src + start * size + y * step, whole, coding);
            if (rest)
                add_short_runs(type, is_max, &w, src + (start + whole) * size, step, height.count,
                               rest, coding);
        }
        double divisor = (double)depth.divisor * (double)height.divisor * (double)width.divisor;
        to[c] = coding->size * finish_window(is_max, &w, divisor);
    }
}

/* Any windows with no dilation along the width, one at a time. Rows count over the other axes. */
KERNEL(pooling_windows, pooling_params)
{
    _Alignas(vf32) float data[POOLING_BLOCK];
    const int64_t *dims = p->dst.dims;
    struct block b = block_of_item(data, item, dims[0] * dims[1] * dims[2] * dims[3], dims[4],
                                   p->block_rows, p->block_cols);
    struct coding coding = coding_of(p, ctx);
    const char *src = at(ctx, p->src.at);
    memset(data, 0, (size_t)(b.rows * b.stride) * sizeof *data);
#define WINDOWS(type)                                                                              \
    for (int64_t r = 0; r < b.rows; r++)                                                           \
        if (p->algorithm == POOLING_MAX)                                                           \
            reduce_windows(type, 1, p, src, b.row + r, &b, data + r * b.stride, &coding);          \
        else                                                                                       \
            reduce_windows(type, 0, p, src, b.row + r, &b, data + r * b.stride, &coding)
    FOR_POOLED_TYPE(p->src.type, WINDOWS);
    if (may_have_overflowed(p, data, b.rows, b.stride, b.cols))
        for (int64_t r = 0; r < b.rows; r++) {
            int64_t index[5], rest = b.row + r;
            for (int axis = 3; axis >= 0; axis--)
                index[axis] = take_digit(&rest, dims[axis]);
            for (index[4] = b.col; index[4] < b.col + b.cols; index[4]++)
                mend_average(p, ctx, index, data + r * b.stride + index[4] - b.col);
        }
    epilogue_apply(&p->epilogue, ctx, &b);
}
