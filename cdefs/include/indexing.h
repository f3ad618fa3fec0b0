/* Select, gather, scatter, pad, cumsum, arg max, top k and rotary embedding. */
#pragma once
#include "walk.h"

/* The operands are dst, the condition, and the two choices, which have dst's type. */
struct select_params {
    struct row_walk walk;
};

/* `count` dense s64, each of which must be from -length to length - 1. A fault has the first bad
 * one as its `index`, and that one's position as its `value`. */
struct check_indices_params {
    struct ref indices;
    int64_t count, length;
    /* Absent, or a byte for each `block` of indices, which is zero if they are known to be good. */
    struct ref suspect;
    int64_t block;
};

/* The operands are the list, the table and the s64 indices. Each element of the list pairs with the
 * table's element that is `index * table_stride` further on, where the index is below `length`.
 *
 * A scatter walks only the other axes, so that one item holds all the writes to an element. It
 * takes the indexed axis in order: `count` steps of `list_stride` and `index_stride`. */
struct gather_params {
    struct row_walk walk;
    int64_t length, table_stride;
    int64_t count, list_stride, index_stride;
    int accumulates;
    struct ref sums; /* per thread, a double for each index, if the reference adds many floats */
};

/* Writes 0, 1, 2... as s64. */
struct count_up_params {
    struct ref dst;
    int64_t count;
};

enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

/* `src_stride` counts elements. */
struct pad_axis {
    int64_t src_size, dst_size, before, src_stride;
};

/* dst is dense over `axes` and then `unit` elements that are contiguous in src too. In src, so is
 * the last axis. The grid's row is that axis with its units. `value` holds an element's bits. */
struct pad_params {
    enum pad_mode mode;
    enum data_type type;
    struct ref src, dst;
    struct grid grid;
    int rank;
    struct pad_axis axes[MAX_DIMS];
    int64_t unit, value;
};

enum { SCAN_COLUMNS = 512 };

/* Dense src of dims (grid.rows, length, grid.cols). A patch is at most SCAN_COLUMNS wide. */
struct scan_params {
    struct ref src, dst;
    enum data_type type;
    struct grid grid;
    int64_t length;
};

/* Finds the best `k` along `length`: the largest, or the smallest. NaN is beyond every number,
 * at whichever end `nan_is_best` says. `scan.dst` gets the s64 indices. `heap` is per thread. */
struct ranking_params {
    struct scan_params scan;
    int largest, nan_is_best;
    int64_t k;
    struct ref values, heap;
};

/* The walk has a row for each vector of `size` elements, of which the first 2 * `pairs` turn. Its
 * operands are dst, src and the s64 positions. The tables have `length` rows. */
struct rotary_params {
    struct row_walk walk;
    struct tensor cos, sin;
    int64_t size, pairs, length;
    int interleaved;
};
