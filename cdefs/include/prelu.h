#pragma once
#include "walk.h"

/* The operands are diff_src, src, the weights, diff_dst, and perhaps each element's term of
 * diff_weights. All are f32 with contiguous rows, though the weights may be constant along one. */
struct prelu_backward_params {
    struct row_walk walk;
    int has_terms;
};

/* In row-major order, each weight serves `sharers` elements in a row. A gradient may be absent. */
struct reference_prelu_params {
    struct tensor src, weights, diff_dst, diff_src, diff_weights;
    int64_t sharers;
};
