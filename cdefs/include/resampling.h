#pragma once
#include "epilogue.h"

/* The floats that an item's results may take. */
enum { RESAMPLING_BLOCK = 4096 };

/* One spatial axis as a sparse matrix. Position i that is written reads `count[i]` neighbours from
 * `first[i]` on, with `weights[t * pitch + i]` for neighbour t. `first` and `count` are s32, and
 * no count is above `most`. Positions are padded to `pitch` with ones that read nothing. */
struct resampling_axis {
    int64_t pitch, most;
    struct ref first, count, weights;
};

/* Tensors are (N, C, D, H, W). A backward pass goes `from` diff_dst `to` diff_src. */
struct resampling_params {
    int is_linear, is_backward;
    struct tensor from, to;
    struct resampling_axis axes[3];
    /* Per thread: rows of `line` floats, blended over depth and height. */
    struct ref lines;
    int64_t line, block_channels, block_rows, block_cols;
    /* Whether results are stored as they are, with no epilogue. */
    int is_direct;
    struct epilogue epilogue;
};
