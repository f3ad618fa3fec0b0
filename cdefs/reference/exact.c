#include "include/exact.h"
#include "reference.h"

static int64_t narrowed(__int128 x, int wraps)
{
    return wraps ? (int64_t)x : x < INT64_MIN ? INT64_MIN : x > INT64_MAX ? INT64_MAX : (int64_t)x;
}

static int64_t power(int64_t x, int64_t y, int wraps)
{
    if (y < 0 && x == 0)
        return wraps ? 0 : INT64_MAX;
    if (y < 0)
        return x == 1 || x == -1 ? (y % 2 ? x : 1) : 0;
    if (y == 0)
        return 1;
    int64_t root = power(x, y / 2, wraps), square = narrowed((__int128)root * root, wraps);
    return y % 2 ? narrowed((__int128)square * x, wraps) : square;
}

static __int128 floor_quotient(__int128 x, __int128 y)
{
    return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

__int128 reference_nearest_quotient(__int128 x, __int128 y)
{
    __int128 half_up = floor_quotient(2 * x + y, 2 * y);
    return half_up - ((2 * x + y) % (2 * y) == 0 && half_up % 2 != 0);
}

static __int128 integer_step(int algorithm, __int128 x, __int128 y, int wraps)
{
    switch (algorithm) {
    case BINARY_ADD: return x + y;
    case BINARY_SUB: return x - y;
    case BINARY_MUL: return x * y;
    case BINARY_DIV:
        return y ? reference_nearest_quotient(x, y) : wraps ? 0 : x * INT64_MAX - (x < 0);
    case BINARY_MAX: return x > y ? x : y;
    case BINARY_MIN: return x < y ? x : y;
    case BINARY_POW: return power((int64_t)x, (int64_t)y, wraps);
    case BINARY_MOD: return y ? x - y * floor_quotient(x, y) : 0;
    case BINARY_FMOD: return y ? x % y : 0;
    case BINARY_DIV_TRUNC: return y ? x / y : 0;
    case BINARY_DIV_FLOOR: return y ? floor_quotient(x, y) : 0;
    case BINARY_AND:
    case BINARY_OR:
    case BINARY_XOR: return reference_binary(algorithm, x != 0, y != 0) != 0;
    case STEP_NEGATE: return -x;
    case STEP_SQUARE: return x * x;
    case STEP_ABS: return x < 0 ? -x : x;
    case BINARY_PRELU: return x < 0 ? x * y : x;
    default: return reference_binary(algorithm, x > y, x < y) != 0; /* a comparison */
    }
}

static double real_step(int algorithm, double x, double y)
{
    switch (algorithm) {
    case STEP_NEGATE: return -x;
    case STEP_SQUARE: return x * x;
    case STEP_ABS: return fabs(x);
    default: return reference_binary(algorithm, x, y);
    }
}

static int64_t offset_in(const struct exact_params *p, const struct operand *o, int64_t index)
{
    int64_t col = take_digit(&index, p->grid.cols);
    return strided_offset(index, p->row_rank, p->row_dims, o->row_strides) + col * o->col_stride;
}

/* Holds every integer as s64. Each item takes every so-manyth element. */
KERNEL(reference_exact, exact_params)
{
    const struct grid *g = &p->grid;
    const struct exact_step *steps = p->steps;
    int64_t items = ceil_div(g->rows, g->patch_rows) * ceil_div(g->cols, g->patch_cols);
    for (int64_t i = item; i < g->rows * g->cols; i += items) {
        int64_t whole = 0;
        double real = 0;
        for (int s = 0; s < p->step_count; s++) {
            const struct operand *o = &steps[s].operand;
            int64_t offset = offset_in(p, o, i);
            if (p->lanes == TYPE_NONE) {
                double y = o->type ? load_scalar(o->type, at(ctx, o->at), offset) : steps[s].real;
                real = s ? real_step(steps[s].algorithm, real, y) : y;
            } else {
                int64_t y =
                    o->type ? load_integer(o->type, at(ctx, o->at), offset) : steps[s].whole;
                whole = s ? narrowed(integer_step(steps[s].algorithm, whole, y, p->wraps), p->wraps)
                          : y;
            }
        }
        void *dst = at(ctx, p->dst.at);
        if (p->lanes == TYPE_NONE)
            store_scalar(p->dst.type, dst, offset_in(p, &p->dst, i), real);
        else
            store_integer(p->dst.type, dst, offset_in(p, &p->dst, i), whole, p->wraps);
    }
}
