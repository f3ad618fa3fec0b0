#pragma once
#include "epilogue.h"
#include "grid.h"

enum { MAX_EXACT_SOURCES = 32, MAX_EXACT_OPERANDS = 33 };

/* Operand 0 gets the others, combined from left to right. A row is a row-major index over
 * `row_dims`. */
struct binary_params {
    enum binary_algorithm algorithm;
    struct grid grid;
    int row_rank, count;
    int64_t row_dims[MAX_DIMS];
    struct operand operands[MAX_EXACT_OPERANDS];
};
