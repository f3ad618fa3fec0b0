#include "kernels/rowwise/reduction.h"
#include <float.h>

/* Operations that take a power first. */
enum { SUM_OF_SIZES = REDUCE_MIN + 1, SUM_OF_SQUARES };

INLINE float identity(int op)
{
    return op == REDUCE_MUL ? 1 : op == REDUCE_MAX ? -INFINITY : op == REDUCE_MIN ? INFINITY : 0;
}

/* Joins two partial results. */
INLINE vf32 join(int op, vf32 a, vf32 b)
{
    switch (op) {
    case REDUCE_MUL: /* an underflow gives NaN, so that finish_reduction sees it */
        return (vf32)((vs32)(a * b) | ((vf32_abs(a * b) < FLT_MIN) & (a != 0) & (b != 0)));
    case REDUCE_MAX: return vf32_max_nan(b, a);
    case REDUCE_MIN: return vf32_min_nan(b, a);
    default: return a + b;
    }
}

INLINE vf32 term(int op, vf32 x)
{
    return op == SUM_OF_SIZES ? vf32_abs(x) : op == SUM_OF_SQUARES ? x * x : x;
}

INLINE float join_lanes(int op, vf32 x)
{
    if (identity(op) == 0)
        return vf32_sum(x);
    if (op != REDUCE_MUL)
        return vs32_any(x != x) ? NAN : op == REDUCE_MAX ? vf32_largest(x) : -vf32_largest(-x);
    UNROLLED_FOR (int step = VLEN / 2; step; step /= 2)
        x = join(op, x, vf32_permute(x, vs32_iota() ^ step));
    return x[0];
}

INLINE void along_rows(int op, const struct reduce_params *p, const f32 *src, f32 *dst,
                       struct patch b)
{
    vf32 start = vf32_splat(identity(op));
    for (int64_t r = b.row; r < b.row + b.rows; r++) {
        struct span s = span_of(p, r);
        const f32 *x = src + s.first;
        vf32 acc[CHAINS] = {start, start, start, start};
        FOR_CHAINS(0, s.count,
                   acc[chain] = join(op, acc[chain], term(op, vf32_load_padded(x + i, n, start))));
        vf32 all = join(op, join(op, acc[0], acc[1]), join(op, acc[2], acc[3]));
        dst[r] = join_lanes(op, all) / (float)p->divisor;
    }
}

INLINE void down_columns(int op, const struct reduce_params *p, const f32 *src, f32 *dst,
                         struct patch b)
{
    _Alignas(vf32) float acc[REDUCE_COLUMNS];
    int64_t stride = p->grid.cols;
    float divisor = (float)p->divisor;
#define TERM(row) term(op, vf32_load_upto(x + (row) * stride + i, n))
#define TAKE(value) vf32_store(acc + i, join(op, vf32_load(acc + i), value))
    for (int64_t r = b.row; r < b.row + b.rows; r++) {
        struct span s = span_of(p, r);
        const f32 *x = src + s.first * stride + b.col;
        for (int64_t i = 0; i < b.cols; i += VLEN)
            vf32_store(acc + i, vf32_splat(identity(op)));
        for (; s.count >= 4; s.count -= 4, x += 4 * stride)
            FOR_VECTORS(0, b.cols,
                        TAKE(join(op, join(op, TERM(0), TERM(1)), join(op, TERM(2), TERM(3)))));
        for (; s.count > 0; s.count--, x += stride)
            FOR_VECTORS(0, b.cols, TAKE(TERM(0)));
        f32 *y = dst + r * stride + b.col;
        FOR_VECTORS(0, b.cols, vf32_store_upto(y + i, vf32_load(acc + i) / divisor, n));
    }
}

#define CASE(constant, body)                                                                       \
    case constant: body(constant, p, at(ctx, p->src), at(ctx, p->dst), b); break
#define FOR_OP(body)                                                                               \
    switch (p->power == 1 ? SUM_OF_SIZES : p->power == 2 ? SUM_OF_SQUARES : (int)p->op) {          \
        CASE(REDUCE_SUM, body);                                                                    \
        CASE(REDUCE_MUL, body);                                                                    \
        CASE(REDUCE_MAX, body);                                                                    \
        CASE(REDUCE_MIN, body);                                                                    \
        CASE(SUM_OF_SIZES, body);                                                                  \
        CASE(SUM_OF_SQUARES, body);                                                                \
    }

KERNEL(reduce_rows, reduce_params)
{
    struct patch b = take_patch(&p->grid, &item);
    FOR_OP(along_rows)
}

KERNEL(reduce_columns, reduce_params)
{
    struct patch b = take_patch(&p->grid, &item);
    FOR_OP(down_columns)
}
