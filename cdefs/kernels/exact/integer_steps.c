#include "integers.h"
#include "kernels/epilogue/binary.h"
#include "kernels/exact/steps.h"

#define SPLAT(value) lanes_splat(type_size(type), value)

/* The lowest value where `side` is negative, and the highest elsewhere. */
INLINE vu8 limit_toward(enum data_type type, vu8 side)
{
    return lanes_negative(type, side) ^ SPLAT(type_highest(type));
}

INLINE vu8 add(enum data_type type, int wraps, vu8 x, vu8 y)
{
    vu8 sum = lanes_add(type, x, y);
    if (wraps)
        return sum;
    if (type == TYPE_U8)
        return ~(vu8_max(~x, y) - y);
    return lanes_select(lanes_negative(type, (x ^ sum) & (y ^ sum)), limit_toward(type, x), sum);
}

INLINE vu8 subtract(enum data_type type, int wraps, vu8 x, vu8 y)
{
    vu8 rest = lanes_subtract(type, x, y);
    if (wraps)
        return rest;
    if (type == TYPE_U8)
        return vu8_max(x, y) - y;
    return lanes_select(lanes_negative(type, (x ^ y) & (x ^ rest)), limit_toward(type, x), rest);
}

INLINE vu8 absolute(enum data_type type, int wraps, vu8 x)
{
    return type == TYPE_U8 ? x : lanes_max(type, subtract(type, wraps, (vu8){0}, x), x);
}

/* Whether every s64 lane of both would fit in s32. */
INLINE int are_small(vu8 x, vu8 y)
{
    return !vs32_any((vs32)((((vu64)x + 0x80000000) | ((vu64)y + 0x80000000)) >> 32) != 0);
}

INLINE vu8 multiply(enum data_type type, int wraps, vu8 x, vu8 y)
{
    vu8 product = lanes_multiply(type, x, y), overflows;
    if (wraps || type_size(type) == 1 || (type == TYPE_S64 && are_small(x, y)))
        return product;
    if (type == TYPE_S32) {
        /* A product that wrapped is at least 2^32 from the true one, which f32 can tell. */
        vf32 rough = vf32_from_s32((vs32)x) * vf32_from_s32((vs32)y);
        overflows = (vu8)(vf32_abs(rough - vf32_from_s32((vs32)product)) > 0x1p30f);
    } else {
        vs64 mask = {0};
        int64_t unused;
        UNROLLED_FOR (int i = 0; i < VLEN / 2; i++)
            mask[i] = -(int64_t)__builtin_mul_overflow(((vs64)x)[i], ((vs64)y)[i], &unused);
        overflows = (vu8)mask;
    }
    return lanes_select(overflows, limit_toward(type, x ^ y), product);
}

/* Of s64 lanes below 2^52 in size, which a double holds and divides exactly enough. */
INLINE vu8 modest_quotient(vu64 above, vu64 below, vs64 is_negative)
{
    const vf64 shift = (vf64){0} + 0x1p52;
    vf64 exact = ((vf64)(above | (vu64)shift) - shift) / ((vf64)(below | (vu64)shift) - shift);
    vs64 size = (vs64)(exact + shift) - (vs64)shift + (exact + shift - shift > exact);
    return (vu8)((size ^ is_negative) - is_negative);
}

/* Rounds toward zero, for y other than 0 and -1. A double tells any two s32 quotients apart. */
INLINE vu8 quotient_of(enum data_type type, vu8 x, vu8 y)
{
    if (type == TYPE_U8) { /* so does a float for bytes */
        vu32 quotients = {0};
        UNROLLED_FOR (int shift = 0; shift < 32; shift += 8) {
            vf32 above = vf32_from_s32((vs32)((vu32)x >> shift & 255)),
                 below = vf32_from_s32((vs32)((vu32)y >> shift & 255));
            quotients |= (vu32) __builtin_convertvector(above / below, vs32) << shift;
        }
        return (vu8)quotients;
    }
    if (type == TYPE_S32)
        return (vu8) __builtin_convertvector(WIDEN((vs32)x) / WIDEN((vs32)y), vs32);
    vu64 above = (vu64)absolute(type, 1, x), below = (vu64)absolute(type, 1, y);
    if (!vs32_any((vs32)((above | below) >> 52) != 0))
        return modest_quotient(above, below, (vs64)lanes_negative(type, x ^ y));
    return (vu8)((vs64)x / (vs64)y);
}

/* Dividing by zero gives 0, except that `div` saturates as an infinity would. */
INLINE vu8 divide(enum data_type type, int algorithm, int wraps, vu8 x, vu8 y)
{
    vu8 zero = {0}, one = SPLAT(1);
    vu8 by_zero = lanes_equal(type, y, zero),
        by_minus_one = type == TYPE_U8 ? zero : lanes_equal(type, y, ~zero);
    vu8 divisor = lanes_select(by_zero | by_minus_one, one, y);
    vu8 quotient = quotient_of(type, x, divisor);
    vu8 rest = lanes_subtract(type, x, lanes_multiply(type, quotient, divisor));
    vu8 is_inexact = ~lanes_equal(type, rest, zero), is_negative = lanes_negative(type, x ^ y);
    quotient = lanes_select(by_minus_one, subtract(type, wraps, zero, x), quotient) & ~by_zero;
    switch (algorithm) {
    case BINARY_FMOD: return rest;
    case BINARY_MOD: return lanes_add(type, rest, y & is_inexact & is_negative);
    case BINARY_DIV_TRUNC: return quotient;
    case BINARY_DIV_FLOOR: return lanes_add(type, quotient, is_inexact & is_negative);
    }
    /* The distances to the multiples of y on either side. An odd quotient gives way in a tie. */
    vu8 near = absolute(type, 1, rest), far = lanes_subtract(type, absolute(type, 1, y), near);
    vu8 moves = is_inexact & lanes_greater(type, near, lanes_subtract(type, far, quotient & one));
    quotient = lanes_add(type, quotient, moves & (is_negative | one));
    return wraps ? quotient
                 : quotient | (by_zero & ~lanes_equal(type, x, zero) & limit_toward(type, x));
}

/* A negative power is 0, but for a base of 1 or -1, and for 0, which saturates. */
INLINE vu8 power(enum data_type type, int wraps, vu8 x, vu8 y)
{
    vu8 zero = {0}, one = SPLAT(1), is_inverse = lanes_negative(type, y), result = one;
    vu8 left = y & (~is_inverse | one), factor = x;
    for (;; factor = multiply(type, wraps, factor, factor)) {
        vu8 is_even = lanes_equal(type, left & one, zero);
        result = multiply(type, wraps, result, lanes_select(is_even, one, factor));
        left = lanes_halve(type, left);
        if (!vs32_any((vs32)left != 0))
            break;
    }
    vu8 inverse = result & lanes_equal(type, absolute(type, 1, x), one);
    if (!wraps)
        inverse |= lanes_equal(type, x, zero) & SPLAT(type_highest(type));
    return lanes_select(is_inverse, inverse, result);
}

INLINE vu8 apply(enum data_type type, int algorithm, int wraps, vu8 x, vu8 y)
{
    vu8 zero = {0}, one = SPLAT(1);
    vu8 not_x = lanes_equal(type, x, zero), not_y = lanes_equal(type, y, zero);
    switch (algorithm) {
    case BINARY_ADD: return add(type, wraps, x, y);
    case BINARY_SUB: return subtract(type, wraps, x, y);
    case BINARY_MUL: return multiply(type, wraps, x, y);
    case BINARY_MAX: return lanes_max(type, x, y);
    case BINARY_MIN: return lanes_min(type, x, y);
    case BINARY_GE: return ~lanes_greater(type, y, x) & one;
    case BINARY_GT: return lanes_greater(type, x, y) & one;
    case BINARY_LE: return ~lanes_greater(type, x, y) & one;
    case BINARY_LT: return lanes_greater(type, y, x) & one;
    case BINARY_EQ: return lanes_equal(type, x, y) & one;
    case BINARY_NE: return ~lanes_equal(type, x, y) & one;
    case BINARY_AND: return ~(not_x | not_y) & one;
    case BINARY_OR: return ~(not_x & not_y) & one;
    case BINARY_XOR: return (not_x ^ not_y) & one;
    case STEP_NEGATE: return subtract(type, wraps, zero, x);
    case STEP_ABS: return absolute(type, wraps, x);
    case STEP_SQUARE: return multiply(type, wraps, x, x);
    }
    if (type_size(type) == 1 &&
        (type != TYPE_U8 || algorithm == BINARY_DIV || algorithm == BINARY_POW))
        unknown_type();
    switch (algorithm) {
    case BINARY_POW: return power(type, wraps, x, y);
    case BINARY_PRELU:
        return multiply(type, wraps, x, lanes_select(lanes_negative(type, x), y, one));
    default: return divide(type, algorithm, wraps, x, y);
    }
}

/* By a divisor of at least 2 whose `inverse`, 2^16 over it, was rounded up. */
INLINE vu8 byte_quotient(vu8 x, vu16 inverse)
{
    return (vu8)(vu16_multiply_high((vu16)x & 0xff, inverse) |
                 vu16_multiply_high((vu16)x >> 8, inverse) << 8);
}

/* Returns whether the step is a whole division of u8 by one number, which it has then done. */
INLINE int divide_bytes(int algorithm, struct step_run run)
{
    int divisor = run.y_step ? 0 : (u8)run.y[0];
    if (divisor < 2)
        return 0;
    vu16 inverse = (vu16)lanes_splat(2, 0xffff / divisor + 1);
    if (algorithm == BINARY_DIV_FLOOR || algorithm == BINARY_DIV_TRUNC)
        STORE_EACH(run, ((void)y, byte_quotient(x, inverse)))
    else if (algorithm == BINARY_MOD || algorithm == BINARY_FMOD)
        STORE_EACH(run, x - lanes_multiply(TYPE_U8, byte_quotient(x, inverse), y))
    else
        return 0;
    return 1;
}

/* u / d is (u * factor) >> shift, for any u up to 2^31. */
struct inverse {
    uint32_t factor;
    int shift;
};

/* For s32 or s64, and a divisor y from 2 to 2^31 - 1. A negative x is complemented to round down,
 * or negated to round toward zero. */
INLINE vu8 divide_by_inverse(enum data_type type, int algorithm, struct inverse k, vu8 x, vu8 y)
{
    int rounds_down = algorithm == BINARY_DIV_FLOOR || algorithm == BINARY_MOD;
    vu8 sign = lanes_negative(type, x), carry = rounds_down ? (vu8){0} : sign;
    vu64 size = (vu64)lanes_subtract(type, x ^ sign, carry);
    if (type == TYPE_S64 && vs32_any((vs32)(size >> 31) != 0))
        return divide(type, algorithm, 1, x, y);
    vu64 whole = (size & 0xffffffff) * k.factor >> k.shift;
    if (type == TYPE_S32)
        whole |= (size >> 32) * k.factor >> k.shift << 32;
    vu8 quotient = lanes_subtract(type, (vu8)whole ^ sign, carry);
    if (algorithm == BINARY_DIV_FLOOR || algorithm == BINARY_DIV_TRUNC)
        return quotient;
    return lanes_subtract(type, x, lanes_multiply(type, quotient, y));
}

/* As divide_bytes, for s32 or s64. */
INLINE int divide_words(enum data_type type, int algorithm, struct step_run run)
{
    int64_t divisor = run.y_step ? 0 : load_integer(type, run.y, 0);
    if (divisor < 2 || divisor > INT32_MAX)
        return 0;
    int shift = 31 + 64 - __builtin_clzll((uint64_t)divisor - 1);
#define BY_INVERSE(constant)                                                                       \
    case constant: {                                                                               \
        struct inverse k = {(uint32_t)ceil_div(INT64_C(1) << shift, divisor), shift};              \
        STORE_EACH(run, divide_by_inverse(type, constant, k, x, y))                                \
        return 1;                                                                                  \
    }
    switch (algorithm) {
        BY_INVERSE(BINARY_DIV_FLOOR)
        BY_INVERSE(BINARY_DIV_TRUNC)
        BY_INVERSE(BINARY_MOD)
        BY_INVERSE(BINARY_FMOD)
    }
    return 0;
}

INLINE void step_as(enum data_type type, int algorithm, int wraps, struct step_run run)
{
    if (type == TYPE_U8 && divide_bytes(algorithm, run))
        return;
    if (type_size(type) > 1 && divide_words(type, algorithm, run))
        return;
    if (algorithm == STEP_CLIP) {
        vu8 high = (vu8)vs32_load(run.y + VBYTES);
        STORE_EACH(run, lanes_min(type, lanes_max(type, x, y), high))
        return;
    }
#define CASE(constant)                                                                             \
    case constant:                                                                                 \
        if (wraps) {                                                                               \
            STORE_EACH(run, apply(type, constant, 1, x, y))                                        \
        } else {                                                                                   \
            STORE_EACH(run, apply(type, constant, 0, x, y))                                        \
        }                                                                                          \
        break;
    switch (algorithm) {
        EACH_BINARY_ALGORITHM(CASE)
        CASE(STEP_NEGATE)
        CASE(STEP_ABS)
        CASE(STEP_SQUARE)
    }
}

void step_integers(enum data_type lanes, int algorithm, int wraps, const struct step_run *run)
{
#define STEP(type) step_as(type, algorithm, wraps, *run)
    SWITCH_TYPE(lanes, BYTE_CASES(STEP) TYPE_CASE(TYPE_S32, STEP) TYPE_CASE(TYPE_S64, STEP))
}
