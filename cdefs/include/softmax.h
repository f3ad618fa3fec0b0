#pragma once
#include "epilogue.h"
#include "grid.h"

enum { SOFTMAX_COLUMNS = 256 };

/* Dense f32 of dims (grid.rows, length, grid.cols). A patch is at most SOFTMAX_COLUMNS wide. In
 * the backward pass, `src` holds the forward pass's results and `dst` gets the gradient. */
struct softmax_params {
    struct ref src, diff_dst, dst;
    struct grid grid;
    int64_t length;
    int log;
};

/* The axis is the last, and an item is a row. */
struct reference_softmax_params {
    struct tensor data, diff_dst;
    int64_t length;
    int log;
    struct epilogue epilogue;
};
