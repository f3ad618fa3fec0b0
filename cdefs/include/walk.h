#pragma once
#include "epilogue.h"
#include "grid.h"

enum { WALK_OPERANDS = 5 };

/* Tensors of the same dims, seen as rows and columns. A row is a row-major index over `row_dims`.
 */
struct row_walk {
    struct grid grid;
    int row_rank;
    int64_t row_dims[MAX_DIMS];
    struct operand operands[WALK_OPERANDS];
};
