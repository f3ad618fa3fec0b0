/* The binary algorithms on floats. */
#pragma once
#include "in_doubles.h"
#include "include/epilogue.h"

/* Where fmod's remainder lacks the divisor's sign, so that the quotient must round down. */
INLINE vs32 lacks_sign_of(vf32 rest, vf32 y)
{
    return (rest != 0) & (((vs32)rest ^ (vs32)y) < 0);
}

/* A constant `algorithm` leaves no branch. */
INLINE vf32 vf32_binary(enum binary_algorithm algorithm, vf32 x, vf32 y)
{
    vf32 part;
    switch (algorithm) {
    case BINARY_ADD: return x + y;
    case BINARY_SUB: return x - y;
    case BINARY_MUL: return x * y;
    case BINARY_DIV: return x / y;
    case BINARY_MAX: return vf32_max_nan(x, y);
    case BINARY_MIN: return vf32_min_nan(x, y);
    case BINARY_GE: return vf32_from_mask(x >= y);
    case BINARY_GT: return vf32_from_mask(x > y);
    case BINARY_LE: return vf32_from_mask(x <= y);
    case BINARY_LT: return vf32_from_mask(x < y);
    case BINARY_EQ: return vf32_from_mask(x == y);
    case BINARY_NE: return vf32_from_mask(x != y);
    case BINARY_POW: return vf32_scaled_pow(x, y, 1);
    case BINARY_FMOD: return vf32_fmod(x, y);
    case BINARY_MOD:
        part = vf32_fmod(x, y);
        return vf32_with_sign(vf32_abs(vf32_select(lacks_sign_of(part, y), part + y, part)), y);
    case BINARY_DIV_TRUNC: return vf32_with_sign(vf32_floor(vf32_abs(x / y)), x / y);
    case BINARY_DIV_FLOOR:
        part = vf32_fmod(x, y);
        part = vf32_round((x - part) / y) - vf32_from_mask(lacks_sign_of(part, y));
        return vf32_select(y == 0, x / y, part);
    case BINARY_AND: return vf32_from_mask((x != 0) & (y != 0));
    case BINARY_OR: return vf32_from_mask((x != 0) | (y != 0));
    case BINARY_XOR: return vf32_from_mask((x != 0) ^ (y != 0));
    case BINARY_PRELU: return vf32_select(x < 0, x * y, x);
    default: __builtin_trap();
    }
}

/* Expands `call(A)` for each algorithm. */
#define EACH_BINARY_ALGORITHM(call)                                                                \
    call(BINARY_ADD) call(BINARY_SUB) call(BINARY_MUL) call(BINARY_DIV) call(BINARY_MAX)           \
        call(BINARY_MIN) call(BINARY_GE) call(BINARY_GT) call(BINARY_LE) call(BINARY_LT)           \
            call(BINARY_EQ) call(BINARY_NE) call(BINARY_POW) call(BINARY_MOD) call(BINARY_FMOD)    \
                call(BINARY_DIV_TRUNC) call(BINARY_DIV_FLOOR) call(BINARY_AND) call(BINARY_OR)     \
                    call(BINARY_XOR) call(BINARY_PRELU)
