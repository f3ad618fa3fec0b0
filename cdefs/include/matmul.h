/* Products of matrices whose weights are not packed for the register tile: they are plain, or
 * packed in their own narrow type. */
#pragma once
#include "product.h"

/* The columns of a narrow panel, and the most elements of the source that are rounded together. */
enum { NARROW_COLS = 16, NARROW_BLOCK = 32 };

enum narrow_kind { NARROW_NIBBLES, NARROW_BYTES, NARROW_BF16, NARROW_F16 };

/* Narrow weights are panels of NARROW_COLS columns, on every instruction set. A panel of 16-bit
 * floats is [k][column]. A panel of integer codes is [word][column], where a 32-bit word holds four
 * consecutive k, one to a byte. Nibbles hold four more in the high halves of those bytes. Each code
 * is stored plus `offset`, which makes it unsigned.
 *
 * Each `group` of k has a scale and a zero point, and starts `run` places after the one before.
 * `block` divides `run`, and the last group is padded to a multiple of it. Scales and zero points
 * are [panel][group][column], and either may be absent. */
struct narrow {
    enum narrow_kind kind;
    int offset;
    int64_t depth, cols, group, groups, run, block, panel_bytes;
    struct ref scales, zero_points;
    enum data_type scale_type, zero_point_type;
};

/* A batch of matrices. Strides count bytes. */
struct matrix {
    struct ref at;
    enum data_type type;
    int64_t row_stride, col_stride, batch_strides[MAX_DIMS];
};

/* An item takes one block of the result from each of `block_matrices` matrices. A kernel that
 * converts weights for the tile puts `block_depth` by `panel_cols` of them in `panels` at a time.
 * With `is_direct`, the result is dense f32 and has no epilogue. */
struct matmul_params {
    struct matrix src, weights;
    struct narrow narrow;
    int64_t depth, block_depth, panel_cols, matrices, block_matrices;
    struct blocking blocking;
    int batch_rank, is_direct;
    int64_t batch_dims[MAX_DIMS];
    struct ref sums, panels;
    struct output output;
};

/* A few rows times weights that are read in place, once. Each block of the depth is summed in f32;
 * for integers it is short enough for that to be exact. An item takes `split_depth` of the depth,
 * and each such split has `matrices` times `rows` rows of the result to itself. */
struct gemv_params {
    struct matrix src, weights;
    int by_rows; /* the weights' rows are contiguous, and not their columns */
    int64_t rows, cols, depth, matrices, block_cols, block_depth, split_depth;
    int batch_rank;
    int64_t batch_dims[MAX_DIMS];
    struct ref sums, widened;
    struct output output;
};

/* The bytes that go before the codes of each block of a rounded source. */
enum { ROUNDED_HEADER = 8 };

/* Rounds dense rows of f32 to 8 bits, in the blocks of `narrow`. Rows of `dst` are `dst_stride`
 * apart. */
struct round_source_params {
    struct narrow narrow;
    struct ref src, dst;
    int64_t rows, block_rows, dst_stride;
};

/* Packs plain weights that have one element to a byte, or to two bytes. An item is a panel. */
struct pack_narrow_params {
    struct matrix src;
    struct narrow narrow;
    struct ref dst;
    int batch_rank;
    int64_t batch_dims[MAX_DIMS];
};

/* Writes the real values of the columns that the s64 `indices` pick, each as a run of f32. */
struct narrow_columns_params {
    struct narrow narrow;
    struct ref weights, indices, dst;
};

/* Finds the codes from `low` to `high`, and each group's scale and zero point, for f32 weights.
 * The results are row-major, and `zero_points` may be absent. */
struct quantize_weights_params {
    struct matrix src;
    struct ref codes, scales, zero_points, values;
    int low, high;
    int64_t depth, cols, group;
};
