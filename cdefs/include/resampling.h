#pragma once
#include "epilogue.h"

/* The floats that an item's results may take. */
enum { RESAMPLING_BLOCK = 4096 };

enum resampling_algorithm { RESAMPLING_NEAREST, RESAMPLING_LINEAR, RESAMPLING_CUBIC };

enum coordinates {
    COORDINATES_HALF_PIXEL,
    COORDINATES_ALIGN_CORNERS,
    COORDINATES_ASYMMETRIC,
    COORDINATES_PYTORCH_HALF_PIXEL,
    COORDINATES_HALF_PIXEL_SYMMETRIC
};

enum rounding {
    ROUNDING_FLOOR,
    ROUNDING_CEIL,
    ROUNDING_ROUND_PREFER_FLOOR,
    ROUNDING_ROUND_PREFER_CEIL
};

/* Up to this size, asymmetric nearest with a scale finds its positions in f32, as PyTorch does. */
enum { RESAMPLING_F32_POSITIONS = 1048576 };

/* Where outputs lie among the inputs, and what they read there. An axis whose scale is 0 takes the
 * exact ratio of its sizes. */
struct sampling {
    enum resampling_algorithm algorithm;
    enum coordinates coordinates;
    enum rounding rounding;
    double cubic_coefficient, scales[3];
    int64_t inputs[3], outputs[3];
};

/* One spatial axis as a sparse matrix. Position i that is written reads `count[i]` neighbours from
 * `first[i]` on, with `weights[t * pitch + i]` for neighbour t. `first` and `count` are s32, and
 * no count is above `most`. Positions are padded to `pitch` with ones that read nothing. */
struct resampling_axis {
    int64_t pitch, most;
    struct ref first, count, weights;
};

struct resampling_matrices_params {
    struct sampling sampling;
    int is_backward;
    int64_t block;
    struct resampling_axis axes[3];
};

/* Nearest, for elements of any size. `dims` are those of `to`, as (N, C, D, H, W), whose rows have
 * no gaps. Strides count bytes. An item is `block_rows` by `block_cols`. */
struct resampling_copy_params {
    struct ref from, to, first[3];
    int64_t element_bytes, dims[5], from_strides[5], to_strides[5], block_rows, block_cols;
};

struct reference_resampling_params {
    struct sampling sampling;
    int is_backward;
    struct tensor from, to;
    struct epilogue epilogue;
};

/* Tensors are (N, C, D, H, W). A backward pass goes `from` diff_dst `to` diff_src. */
struct resampling_params {
    struct tensor from, to;
    struct resampling_axis axes[3];
    /* Per thread: rows of `line` floats, blended over depth and height. */
    struct ref lines;
    int64_t line, block_channels, block_rows, block_cols;
    /* Whether results are stored as they are, with no epilogue. For resampling_pixels: whether the
     * epilogue only stores, and sees each row of pixels as one run. */
    int is_direct;
    struct epilogue epilogue;
};
