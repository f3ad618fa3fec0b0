#include "kernels/rowwise/reduction.h"

/* Operations that take a power first. */
enum { SUM_OF_SIZES = REDUCE_MIN + 1, SUM_OF_SQUARES };

INLINE float identity(int op)
{
    return op == REDUCE_MAX ? -INFINITY : op == REDUCE_MIN ? INFINITY : 0;
}

/* Joins two partial results. */
INLINE vf32 join(int op, vf32 a, vf32 b)
{
    switch (op) {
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
    return vs32_any(x != x) ? NAN : op == REDUCE_MAX ? vf32_largest(x) : -vf32_largest(-x);
}

/* The first `n` elements from index i, and `fill` in the other lanes. */
INLINE vf32 load(enum data_type type, const char *x, int64_t i, int64_t n, vf32 fill)
{
    vf32 some = vf32_load_as_upto(type, x + i * type_size(type), n);
    return n >= VLEN ? some : vf32_select(vs32_iota() < (int)n, some, fill);
}

INLINE void along_rows(int op, enum data_type type, const struct reduce_params *p, const char *src,
                       f32 *dst, struct patch b)
{
    vf32 start = vf32_splat(identity(op));
    for (int64_t r = b.row; r < b.row + b.rows; r++) {
        struct span s = span_of(p, r);
        const char *x = src + s.first * type_size(type);
        vf32 acc[CHAINS] = {start, start, start, start};
        FOR_CHAINS(0, s.count,
                   acc[chain] = join(op, acc[chain], term(op, load(type, x, i, n, start))));
        vf32 all = join(op, join(op, acc[0], acc[1]), join(op, acc[2], acc[3]));
        dst[r] = join_lanes(op, all) / (float)p->divisor;
    }
}

INLINE void down_columns(int op, enum data_type type, const struct reduce_params *p,
                         const char *src, f32 *dst, struct patch b)
{
    _Alignas(vf32) float acc[REDUCE_COLUMNS];
    int64_t stride = p->grid.cols, size = type_size(type);
    float divisor = (float)p->divisor;
#define TERM(row) term(op, vf32_load_as_upto(type, x + ((row) * stride + i) * size, n))
#define TAKE(value) vf32_store(acc + i, join(op, vf32_load(acc + i), value))
    for (int64_t r = b.row; r < b.row + b.rows; r++) {
        struct span s = span_of(p, r);
        const char *x = src + (s.first * stride + b.col) * size;
        for (int64_t i = 0; i < b.cols; i += VLEN)
            vf32_store(acc + i, vf32_splat(identity(op)));
        for (; s.count >= 4; s.count -= 4, x += 4 * stride * size)
            FOR_VECTORS(0, b.cols,
                        TAKE(join(op, join(op, TERM(0), TERM(1)), join(op, TERM(2), TERM(3)))));
        for (; s.count > 0; s.count--, x += stride * size)
            FOR_VECTORS(0, b.cols, TAKE(TERM(0)));
        f32 *y = dst + r * stride + b.col;
        FOR_VECTORS(0, b.cols, vf32_store_upto(y + i, vf32_load(acc + i) / divisor, n));
    }
}

#define CASE(constant, body, type)                                                                 \
    case constant: body(constant, type, p, at(ctx, p->src), at(ctx, p->dst), b); break
#define FOR_OP(body, type)                                                                         \
    switch (p->power == 1 ? SUM_OF_SIZES : p->power == 2 ? SUM_OF_SQUARES : (int)p->op) {          \
        CASE(REDUCE_SUM, body, type);                                                              \
        CASE(REDUCE_MAX, body, type);                                                              \
        CASE(REDUCE_MIN, body, type);                                                              \
        CASE(SUM_OF_SIZES, body, type);                                                            \
        CASE(SUM_OF_SQUARES, body, type);                                                          \
    }

KERNEL(reduce_rows, reduce_params)
{
    struct patch b = take_patch(&p->grid, &item);
#define ROWS(type) FOR_OP(along_rows, type)
    SWITCH_TYPE(p->src_type, FLOAT_CASES(ROWS))
}

KERNEL(reduce_columns, reduce_params)
{
    struct patch b = take_patch(&p->grid, &item);
#define COLUMNS(type) FOR_OP(down_columns, type)
    SWITCH_TYPE(p->src_type, FLOAT_CASES(COLUMNS))
}
