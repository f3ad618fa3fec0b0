#pragma once
#include "product.h"

enum { SPARSE_COLS = 64 };

/* A batch of products of an image's windows with packed weights. Rows are output pixels, and the
 * reduction is `taps` runs of `depth` words, taken `block_taps` by `block_depth` at a time.
 *
 * With `columns` absent, the source already holds words and is read in place. Otherwise each block
 * is first gathered there (im2col). Words hold each code plus `shift`.
 *
 * With `sparse_sums`, a block of f32 whose share of nonzero words is at most `sparse_density` skips
 * its zeros, SPARSE_COLS columns at a time. */
struct gemm_params {
    struct image src;
    struct ref weights;
    enum word word;
    int shift, padded, prefetches_source;
    int64_t taps, depth, block_taps, block_depth;
    struct blocking blocking;

    /* Strides count bytes. Each matrix moves the result on by `batch_rows` and `batch_cols`. */
    int batch_rank;
    int64_t batch_dims[MAX_DIMS], batch_src[MAX_DIMS], batch_weights[MAX_DIMS];
    int64_t batch_rows, batch_cols;

    struct ref sums, table, padding, columns, sparse_sums;
    float sparse_density;
    struct output output;
};

/* The adjoint of a convolution. An item owns `block_height` by `block_width` pixels of the result.
 * For each (kd, kh) it multiplies the source pixels that reach them by a matrix whose columns are
 * (kw, channel), and adds the products into place (col2im). The windows' outputs are the source. */
struct col2im_params {
    struct image src;
    struct ref weights;
    enum word word;
    int shift;
    int64_t groups, channels, depth, block_depth, block_height, block_width, matrix_bytes;
    struct ref sums, products, columns;
    struct output output;
};

/* A convolution's weight gradient. Rows are (tap, channel) of `src`, columns are the channels of
 * `gradient`, and the reduction runs over output pixels, in blocks of `block_lines` lines or of
 * `block_width` pixels of one line. Each of `splits` sums its share of the blocks into rows of its
 * own. With `columns` absent, `src` has no padding and is read in place. */
struct weights_gradient_params {
    struct image src, gradient;
    int64_t groups, lines, block_lines, block_width, splits;
    struct blocking blocking;
    struct ref sums, panels, columns;
    struct ref column_sums; /* [split][group][column], if wanted */
    struct output output;
};

/* Adds up [splits][rows][cols] floats in order, and sends the result through the epilogue. */
struct split_sum_params {
    struct ref parts;
    int64_t splits, rows, cols, block_rows, block_cols;
    struct epilogue epilogue;
};
