/* Everything between a kernel's raw result and memory: scales, bias, post-ops, quantization and
 * the converting store. The result is seen as rows and columns. One axis of `dst` is the columns,
 * and a row is a row-major index over the others. */
#pragma once
#include "eltwise.h"

enum binary_algorithm {
    BINARY_ADD,
    BINARY_SUB,
    BINARY_MUL,
    BINARY_DIV,
    BINARY_MAX,
    BINARY_MIN,
    BINARY_GE,
    BINARY_GT,
    BINARY_LE,
    BINARY_LT,
    BINARY_EQ,
    BINARY_NE,
    BINARY_POW,
    BINARY_MOD,
    BINARY_FMOD,
    BINARY_DIV_TRUNC,
    BINARY_DIV_FLOOR,
    BINARY_AND,
    BINARY_OR,
    BINARY_XOR,
    BINARY_PRELU,
    BINARY_COUNT
};

/* A tensor that is broadcast to the result. */
struct operand {
    struct ref at;
    enum data_type type;
    int64_t col_stride, row_strides[MAX_DIMS];
};

enum stage_kind {
    STAGE_ELTWISE,
    STAGE_BINARY,    /* x = x (binary) scale * (operand - zero_point) */
    STAGE_SUM,       /* x += sum_scale * (operand - sum_zero_point) */
    STAGE_ZERO_POINT /* x += operand, with NaN taken as zero first */
};

/* `operand`, `scale` and `zero_point` index the operands. The last two are 0 when absent. */
struct stage {
    enum stage_kind kind;
    struct eltwise eltwise;
    enum binary_algorithm binary;
    int operand, scale, zero_point;
    float sum_scale, sum_zero_point;
};

/* Operand 0 is dst. */
struct epilogue {
    int row_rank, stage_count;
    int64_t row_dims[MAX_DIMS];
    const struct stage *stages;
    const struct operand *operands;
};

/* Sends operand `source` through the epilogue, a block of rows and columns to an item. */
struct map_params {
    int source;
    int64_t rows, cols, block_rows, block_cols;
    struct epilogue epilogue;
};

enum { MAP_BLOCK = 2048 };
