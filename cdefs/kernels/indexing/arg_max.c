/* Arg max and arg min. Of equal elements, the first wins. */
#include "kernels/indexing/keys.h"
#include "kernels/rowwise/rows.h"

/* The best of SCREEN elements from `first`. */
INLINE int64_t best_of_screen(enum data_type type, struct order o, const char *x, int64_t first)
{
    vs32 keys[SCREEN / VLEN], most = vs32_splat(INT32_MIN), found = most;
    UNROLLED_FOR (int v = 0; v < SCREEN / VLEN; v++)
        most = vs32_max(most, keys[v] = keys_of(type, o, x, first + v * VLEN));
    UNROLLED_FOR (int step = VLEN / 2; step; step /= 2)
        most = vs32_max(most, (vs32)vf32_permute((vf32)most, vs32_iota() ^ step));
    /* Places are negated, so that the first is the largest. */
    UNROLLED_FOR (int v = SCREEN / VLEN - 1; v >= 0; v--)
        found = vs32_select(keys[v] == most, -(vs32_iota() + v * VLEN), found);
    UNROLLED_FOR (int step = VLEN / 2; step; step /= 2)
        found = vs32_max(found, (vs32)vf32_permute((vf32)found, vs32_iota() ^ step));
    return first - found[0];
}

/* The same for s64. */
INLINE int64_t best_of_wide_screen(struct order o, const s64 *x, int64_t first)
{
    vs64 flip = (vs64){0} + o.flip, most = (vs64)vs32_load(x + first) ^ flip;
    UNROLLED_FOR (int i = VLEN / 2; i < SCREEN; i += VLEN / 2)
        most = vs64_max(most, (vs64)vs32_load(x + first + i) ^ flip);
    UNROLLED_FOR (int step = VLEN / 4; step; step /= 2)
        most = vs64_max(most, (vs64)lanes_exchange(8, (vu8)most, step));
    vs32 found = vs32_splat(INT32_MIN);
    UNROLLED_FOR (int i = SCREEN - VLEN / 2; i >= 0; i -= VLEN / 2)
        found = vs32_select((vs32)((vs64)vs32_load(x + first + i) == (most ^ flip)),
                            -((vs32_iota() >> 1) + i), found);
    UNROLLED_FOR (int step = VLEN / 2; step > 1; step /= 2)
        found = vs32_max(found, (vs32)lanes_exchange(4, (vu8)found, step));
    return first - found[0];
}

/* The best of element `best` and those in [first, end), which lie `stride` apart. */
INLINE int64_t best_of_few(enum data_type type, struct order o, const char *x, int64_t stride,
                           int64_t best, int64_t first, int64_t end)
{
    int64_t best_key = key_of(type, o, x, best * stride);
    for (int64_t i = first; i < end; i++) {
        int64_t key = key_of(type, o, x, i * stride), wins = -(int64_t)(key > best_key);
        best ^= (best ^ i) & wins;
        best_key = max64(key, best_key);
    }
    return best;
}

/* The last screen moves back to overlap its neighbour. */
INLINE int64_t best_of_row(enum data_type type, struct order o, const char *x, int64_t length)
{
    if (length < SCREEN)
        return best_of_few(type, o, x, 1, 0, 1, length);
    int64_t best = 0;
    for (int64_t next = 0; next < length; next += SCREEN) {
        int64_t i = min64(next, length - SCREEN);
        if (!may_beat(type, o, x, i, best))
            continue;
        int64_t first = type == TYPE_S64 ? best_of_wide_screen(o, (const s64 *)x, i)
                                         : best_of_screen(type, o, x, i);
        best = best_of_few(type, o, x, 1, best, first, first + 1);
    }
    return best;
}

/* For at least VLEN columns, and a length that s32 holds. The last vector overlaps too. */
INLINE void best_of_columns(enum data_type type, struct order o, const char *x, s64 *dst,
                            int64_t length, int64_t stride, int64_t cols)
{
    vs32 best_keys[SCAN_COLUMNS / VLEN], best[SCAN_COLUMNS / VLEN];
    int64_t vectors = ceil_div(cols, VLEN);
    for (int64_t v = 0; v < vectors; v++)
        best_keys[v] = vs32_splat(INT32_MIN), best[v] = (vs32){0};
    for (int64_t k = 0; k < length; k++)
        for (int64_t v = 0; v < vectors; v++) {
            vs32 keys = keys_of(type, o, x, k * stride + min64(v * VLEN, cols - VLEN));
            best[v] = vs32_select(keys > best_keys[v], vs32_splat((int32_t)k), best[v]);
            best_keys[v] = vs32_max(keys, best_keys[v]);
        }
    for (int64_t v = 0; v < vectors; v++)
        vs32_store_as(TYPE_S64, dst + min64(v * VLEN, cols - VLEN), best[v], 0);
}

INLINE void arg_max_as(enum data_type type, struct order o, const struct scan_params *p,
                       const struct context *ctx, struct patch b)
{
    int64_t length = p->length, stride = p->grid.cols, size = type_size(type);
    const char *x = (const char *)at(ctx, p->src) + (b.row * length * stride + b.col) * size;
    s64 *dst = (s64 *)at(ctx, p->dst) + b.row * stride + b.col;
    for (int64_t r = 0; r < b.rows; r++, x += length * stride * size, dst += stride)
        if (stride == 1)
            *dst = best_of_row(type, o, x, length);
        else if (type != TYPE_S64 && b.cols >= VLEN && length <= INT32_MAX)
            best_of_columns(type, o, x, dst, length, stride, b.cols);
        else
            for (int64_t c = 0; c < b.cols; c++)
                dst[c] = best_of_few(type, o, x + c * size, stride, 0, 1, length);
}

KERNEL(arg_max, ranking_params)
{
    struct patch b = take_patch(&p->scan.grid, &item);
#define ARG_MAX(type) arg_max_as(type, order_of(p), &p->scan, ctx, b)
    FOR_ANY_TYPE(p->scan.type, ARG_MAX)
}
