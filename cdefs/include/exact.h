/* Elementwise arithmetic on integers, which f32 would round. */
#pragma once
#include "epilogue.h"
#include "grid.h"

/* Steps that are not binary algorithms. */
enum { STEP_NEGATE = 32, STEP_ABS, STEP_SQUARE };

/* x = x (algorithm) operand. With no operand, it takes `whole`; in doubles, `real`. */
struct exact_step {
    int algorithm;
    struct operand operand;
    int64_t whole;
    double real;
};

/* x starts as the first step's operand, and ends in `dst`. It is held as `lanes`: s8, u8, s32, s64,
 * or none for double. Bytes multiply only if they wrap, and have no power. Of the divisions,
 * u8 has all but `div`, and s8 none. The steps wrap if `steps_wrap`, and the store if `wraps`. A
 * row is a row-major index over `row_dims`. */
struct exact_params {
    enum data_type lanes;
    int wraps, steps_wrap, row_rank, step_count;
    struct grid grid;
    int64_t row_dims[MAX_DIMS];
    struct operand dst;
    const struct exact_step *steps;
};
