#pragma once
#include "epilogue.h"
#include "window.h"

enum pooling_algorithm { POOLING_MAX, POOLING_AVG_INCLUDE_PADDING, POOLING_AVG_EXCLUDE_PADDING };

/* The floats that an item's results, and its lines of partial results, may take. */
enum { POOLING_BLOCK = 4096, POOLING_LINES = 6144 };
/* The taps that are reduced in one go, and the most channels in an item. */
enum { POOLING_TAPS = 256, POOLING_CHANNELS = 1024 };

/* Tensors are (N, C, D, H, W). In a backward pass `src` and `dst` are the gradients. The workspace
 * holds the row-major index of each maximum's tap. */
struct pooling_params {
    enum pooling_algorithm algorithm;
    struct window windows[3];
    /* Whether output o reads from floor(o * input / output) up to ceil((o + 1) * input / output).
     * Each kernel is then longer than any window. */
    int is_adaptive;
    struct tensor src, dst, workspace;
    /* One value each, or absent. */
    struct ref src_scale, src_zero_point, dst_scale, dst_zero_point;
    /* The bytes from element zero to the end of `src`. */
    int64_t src_reach;
    /* What an item covers. */
    int64_t block_channels, block_rows, block_cols;
    /* The floats in a line of partial results. */
    int64_t line;
    /* A line of diff_src, for each thread. */
    struct ref spread;
    /* Whether results are stored as they are, with no epilogue. */
    int is_direct;
    struct epilogue epilogue;
};
