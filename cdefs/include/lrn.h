#pragma once
#include "core.h"

/* The floats in one item. */
enum { LRN_BLOCK = 4096 };

/* Element i's window reaches from `before` places back to `after` places on, within `length`.
 * Neighbours are `stride` elements apart. */
struct lrn_axis {
    int64_t length, stride, before, after;
};

/* dst = src * base^-beta, where base = k + factor * the sum of the squares in the window. */
struct lrn {
    double k, factor, beta;
    int rank;
    struct lrn_axis axes[3];
};

/* What a pass does with its sums. With t = diff_dst * src * base^(-beta - 1), diff_src is
 * diff_dst * base^-beta - 2 * factor * beta * src * (the sum of t over the mirrored window). */
enum lrn_stage {
    LRN_STORE,   /* writes them to `result` */
    LRN_FORWARD, /* they are of squares, and `result` is dst */
    LRN_RATIOS,  /* they are of squares; `result` is t, and `diff_src` gets its first term */
    LRN_BACKWARD /* they are of t, and `result` is the diff_src that they complete */
};

/* One pass over `count` floats with no gaps. It sums `terms`, or their squares, along `axis`. A
 * base that is not between `low` and `high` could overflow f32, so it takes double precision. */
struct lrn_params {
    struct lrn lrn;
    struct lrn_axis axis;
    enum lrn_stage stage;
    int squares;
    float low, high;
    int64_t count;
    struct ref terms, result, src, diff_dst, diff_src;
};

/* The strides of `lrn` are those of a row-major index. `diff_dst` is absent in a forward pass. */
struct reference_lrn_params {
    struct lrn lrn;
    struct tensor src, diff_dst, result;
    int64_t count;
};
