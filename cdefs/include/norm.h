#pragma once
#include "epilogue.h"
#include "grid.h"

/* There are `statistics` means and variances, each of `length` elements. The buffers are dense
 * f32, and any may be absent. A forward pass writes the statistics unless it `reads_statistics`. */
struct norm {
    struct ref scale, shift, mean, variance, diff_scale, diff_shift;
    int64_t channels, statistics, length;
    float epsilon;
    int rms, reads_statistics;
};

/* Dense rows, whose statistics lie at `statistic_strides`. Backward, `dst` gets the gradient, and
 * the norm's `diff_scale` and `diff_shift` have a row for each item. */
struct layer_norm_params {
    struct norm norm;
    struct ref src, diff_dst, dst;
    struct grid grid;
    int row_rank;
    int64_t row_dims[MAX_DIMS], statistic_strides[MAX_DIMS];
};

enum { NORM_COLUMNS = 256, NORM_COEFFICIENTS = 5 };

/* Planar data is (images, channels, pixels), and interleaved data (images, pixels, channels).
 *
 * `sums` is (images, chunks, 3, lines), where a line is a channel; or a whole group, if that is one
 * run and the pass is forward. For each `chunk` of a line's `line_length` elements it has a centre,
 * and with d = x - centre, the sums of w and of w * d. The weight w is d, or diff_dst if there is
 * one.
 *
 * `coefficients` is (images, NORM_COEFFICIENTS, channels), with one image if statistics go
 * `across_batch`. They are a, b, c, g and u in dst = (x * u - a) * b + c + g * diff_dst. u is 1, or
 * a power of two that keeps the others in range. */
struct channel_norm_params {
    struct norm norm;
    struct ref src, diff_dst, dst, sums, coefficients;
    struct grid grid;
    int64_t images, pixels, lines, line_length, chunk, chunks, groups;
    int is_planar, across_batch, has_activation;
    struct eltwise activation;
};

/* In row-major order, the elements of a statistic are neighbours, and the channel changes every
 * `channel_step` elements. */
struct reference_norm_params {
    struct norm norm;
    struct tensor src, diff_dst;
    int64_t channel_step;
    struct epilogue epilogue;
};
