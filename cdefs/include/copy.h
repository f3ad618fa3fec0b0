#pragma once
#include "core.h"

/* Blocked layouts split axes, so a copy may have more than a tensor does. */
enum { MAX_COPY_DIMS = 24 };
/* The most rows that an item lists, and the bytes that it may hold on the stack. */
enum { COPY_ROWS = 576, COPY_BUFFER = 49152 };
/* The most planes that are interleaved by byte shuffles. */
enum { MAX_PLANES = 15 };

/* Between equal types with no scale or zero point, the bits move unchanged. Otherwise an element
 * becomes (x - src_zero_point) * src_scale / dst_scale + dst_zero_point, each one value or absent.
 * A cast has none of those. It truncates and wraps, where any other conversion rounds and
 * saturates. */
struct conversion {
    enum data_type src_type, dst_type;
    int is_cast;
    struct ref src_scale, src_zero_point, dst_scale, dst_zero_point;
};

/* Outermost first. Strides count bytes. */
struct copy_axes {
    int rank;
    int64_t dims[MAX_COPY_DIMS], src_strides[MAX_COPY_DIMS], dst_strides[MAX_COPY_DIMS];
};

/* An axis in `count` pieces of `block` elements. The last piece takes all that is left. */
struct copy_split {
    int64_t size, block, count;
};

/* `slow` and `fast` count rows, and `run` lies along a row. Strides count bytes. */
struct copy_params {
    struct ref src, dst;
    struct conversion conversion;
    struct copy_axes outer;
    struct copy_split slow, fast, run;
    int64_t src_strides[3], dst_strides[3];
};

/* A row-major index over `reads` is contiguous in src, and one over `writes` is in dst. */
struct transpose_params {
    struct ref src, dst;
    struct conversion conversion;
    struct copy_axes outer, reads, writes;
    struct copy_split read, write;
    /* Whether a tile reaches dst through a buffer, and whether it is walked along dst's rows. */
    int is_buffered, follows_dst;
};

/* On one side `planes` elements of each pixel lie together, and pixels follow with no gap. On the
 * other each plane is contiguous. For 16 bytes of each plane, `shuffles[i * planes + j]` picks the
 * bytes of output piece i that come from input piece j. */
struct interleave_params {
    struct ref src, dst;
    struct conversion conversion;
    struct copy_axes outer;
    struct copy_split pixels;
    int planes, src_is_interleaved;
    int64_t plane_stride;
    char shuffles[3600];
};

struct zero_params {
    struct ref dst;
    int64_t bytes, block;
};

struct reference_copy_params {
    struct tensor src, dst;
    int is_cast;
    int64_t count, block;
};
