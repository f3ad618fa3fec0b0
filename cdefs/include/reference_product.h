#pragma once
#include "epilogue.h"
#include "window.h"

enum convolution_direction { CONVOLUTION_FORWARD, CONVOLUTION_ADJOINT, CONVOLUTION_WEIGHTS };

/* x, w and y are five-dimensional, and y is the convolution of x with w. The direction says which
 * of them to compute from the others. The zero points index the epilogue's operands. */
struct reference_convolution_params {
    enum convolution_direction direction;
    struct tensor x, w, y;
    struct window windows[3];
    int64_t groups, count, block;
    int src_zero_point, weights_zero_point;
    struct epilogue epilogue;
};

/* Each result is a sum over `reduced` of a * b, or of a alone if b is absent. `a` and `b` have the
 * result's dims, and give where the sum starts. */
struct reference_contraction_params {
    struct tensor a, b;
    int reduced_rank;
    int64_t reduced_dims[MAX_DIMS], a_steps[MAX_DIMS], b_steps[MAX_DIMS];
    int64_t terms, count, block;
    int src_zero_point, weights_zero_point;
    struct epilogue epilogue;
};
