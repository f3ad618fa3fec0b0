#pragma once
#include "epilogue.h"
#include "grid.h"

enum reduce_op { REDUCE_SUM, REDUCE_MUL, REDUCE_MAX, REDUCE_MIN };
enum { REDUCE_COLUMNS = 512, REDUCE_FEW_ROWS = 8 };

/* Reduces dense (outer, length, cols) to (outer, chunks, cols), `chunk` elements to a result. The
 * grid covers the results, in patches at most REDUCE_COLUMNS wide. A `power` other than 0 takes
 * |x| to that power first. A float source gives f32. Only reduce_integers reads `dst_type` and
 * `wraps`. There, TYPE_NONE is a partial result of 128 bits. Its patches may be twice as wide
 * unless the source is s64, and of any width for a `length` of at most REDUCE_FEW_ROWS. */
struct reduce_params {
    enum reduce_op op;
    double power, divisor;
    struct ref src, dst;
    enum data_type src_type, dst_type;
    int wraps;
    struct grid grid;
    int64_t length, chunk, chunks;
};

/* With s the reduction of x, or of |x|^power if that is not 0, the result is s / divisor. A norm
 * then takes max(s + added, least), and its power-th root if it `has_root`. */
struct reduction_rule {
    enum reduce_op op;
    int has_root;
    double power, divisor, added, least;
};

/* The reduced axes of `src` are its last, and an item is one result. One that `is_exact` stays
 * an integer until any stages. */
struct reference_reduction_params {
    struct reduction_rule rule;
    int is_exact, wraps;
    struct tensor src;
    int64_t length;
    struct epilogue epilogue;
};

/* The last step of a reduction in f32, on its `count` dense results. A norm takes its epsilon and
 * its root here. A result that an overflow or underflow may have spoilt is reduced again from
 * `kept` and `reduced`, which are the two kinds of axes of one source, in double precision. With an
 * `exact_type`, that is the only pass: it makes every result so, and stores it as that type. */
struct finish_reduction_params {
    struct reduction_rule rule;
    struct ref results;
    enum data_type exact_type;
    struct tensor kept, reduced;
    int64_t count, block, length;
};
