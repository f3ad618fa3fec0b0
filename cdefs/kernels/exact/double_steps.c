/* Where s32 or s64 meets a float, both go through double precision, as they do in NumPy. */
#include "integers.h"
#include "kernels/epilogue/binary.h"
#include "kernels/exact/steps.h"

INLINE vf64 choose(vs64 mask, vf64 yes, vf64 no)
{
    return (vf64)lanes_select((vu8)mask, (vu8)yes, (vu8)no);
}

INLINE vf64 truth(vs64 mask)
{
    return (vf64)(mask & (vs64)((vf64){0} + 1));
}

/* The algorithms that have no vector form. */
static double combine_slowly(int algorithm, double x, double y)
{
    if (algorithm == BINARY_POW)
        return pow(x, y);
    if (algorithm == BINARY_DIV_TRUNC)
        return trunc(x / y);
    double rest = fmod(x, y);
    int rounds_down = rest != 0 && (rest < 0) != (y < 0);
    switch (algorithm) {
    case BINARY_FMOD: return rest;
    case BINARY_MOD: return copysign(rounds_down ? rest + y : rest, y);
    default: return y == 0 ? x / y : rint((x - rest) / y) - rounds_down;
    }
}

INLINE vf64 apply(int algorithm, vf64 x, vf64 y)
{
    switch (algorithm) {
    case BINARY_ADD: return x + y;
    case BINARY_SUB: return x - y;
    case BINARY_MUL: return x * y;
    case BINARY_DIV: return x / y;
    case BINARY_MAX: return choose((x > y) | (x != x), x, y);
    case BINARY_MIN: return choose((x < y) | (x != x), x, y);
    case BINARY_GE: return truth(x >= y);
    case BINARY_GT: return truth(x > y);
    case BINARY_LE: return truth(x <= y);
    case BINARY_LT: return truth(x < y);
    case BINARY_EQ: return truth(x == y);
    case BINARY_NE: return truth(x != y);
    case BINARY_AND: return truth((x != 0) & (y != 0));
    case BINARY_OR: return truth((x != 0) | (y != 0));
    case BINARY_XOR: return truth((x != 0) ^ (y != 0));
    case STEP_NEGATE: return -x;
    case STEP_SQUARE: return x * x;
    case STEP_ABS: return (vf64)((vs64)x & INT64_MAX);
    case BINARY_PRELU: return choose(x < 0, x * y, x);
    }
    for (int i = 0; i < VLEN / 2; i++)
        x[i] = combine_slowly(algorithm, x[i], y[i]);
    return x;
}

void step_doubles(int algorithm, const struct step_run *given)
{
    struct step_run run = *given;
#define CASE(constant)                                                                             \
    case constant: STORE_EACH(run, apply(constant, (vf64)x, (vf64)y)); break;
    switch (algorithm) {
        EACH_BINARY_ALGORITHM(CASE)
        CASE(STEP_NEGATE)
        CASE(STEP_ABS)
        CASE(STEP_SQUARE)
    }
}

INLINE void load_as(enum data_type type, const char *from, double *to, int64_t n)
{
    int64_t i = 0, size = type_size(type);
    for (; type != TYPE_S64 && i + VLEN <= n; i += VLEN)
        if (type_is_integer(type))
            *(wide_f64 *)(to + i) = WIDEN(vs32_load_as(type, from + i * size, 0));
        else
            *(wide_f64 *)(to + i) = WIDEN(vf32_load_as(type, from + i * size));
    for (; i < n; i++)
        to[i] = load_scalar(type, from, i);
}

void load_doubles(enum data_type type, const char *from, double *to, int64_t n){
#define LOAD(type) load_as(type, from, to, n)
    FOR_ANY_TYPE(type, LOAD)}

/* VLEN doubles, rounded and saturated to s32. bool keeps only whether each is zero. */
INLINE vs32 rounded_lanes(enum data_type type, const double *from)
{
    union {
        wide_f64 whole;
        vf64 halves[2];
    } lanes;
    UNROLLED_FOR (int half = 0; half < 2; half++) {
        vf64 x = (vf64)vs32_load(from + half * VLEN / 2), zero = {0};
        x = type == TYPE_BOOL ? truth(x != 0) : choose(x == x, x, zero);
        x = choose(x > INT32_MAX, zero + INT32_MAX, choose(x < INT32_MIN, zero + INT32_MIN, x));
        lanes.halves[half] = x + 0x1.8p52; /* leaves the nearest integer in the low bits */
    }
    return __builtin_convertvector((wide_u64)lanes.whole, vs32);
}

INLINE void store_as(enum data_type type, const double *from, char *to, int64_t n)
{
    int64_t i = 0, size = type_size(type);
    for (; type != TYPE_S64 && i + VLEN <= n; i += VLEN)
        if (type_is_integer(type))
            vs32_store_as(type, to + i * size, rounded_lanes(type, from + i), 0);
        else
            vf32_store_as(type, to + i * size, NARROW(*(const wide_f64 *)(from + i)));
    for (; i < n; i++)
        store_scalar(type, to, i, from[i]);
}

void store_doubles(enum data_type type, const double *from, char *to, int64_t n)
{
#define STORE(type) store_as(type, from, to, n)
    FOR_ANY_TYPE(type, STORE)
}
