#pragma once
#include "epilogue.h"
#include "grid.h"

enum reduce_op { REDUCE_SUM, REDUCE_MUL, REDUCE_MAX, REDUCE_MIN };
enum { REDUCE_COLUMNS = 512 };

/* Reduces dense (outer, length, cols) to (outer, chunks, cols), `chunk` elements to a result. The
 * grid covers the results, in patches at most REDUCE_COLUMNS wide. A `power` other than 0 takes
 * |x| to that power first. Only reduce_exact reads the types, of which TYPE_NONE means double. */
struct reduce_params {
    enum reduce_op op;
    double power, divisor;
    struct ref src, dst;
    enum data_type src_type, dst_type;
    struct grid grid;
    int64_t length, chunk, chunks;
};

/* The reduced axes of `src` are its last, and an item is one result. */
struct reference_reduction_params {
    enum reduce_op op;
    double power, divisor;
    struct tensor src;
    int64_t length;
    struct epilogue epilogue;
};
