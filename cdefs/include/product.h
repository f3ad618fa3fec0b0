/* What every sum of products shares: convolution, matrix multiplication and their gradients. */
#pragma once
#include "epilogue.h"
#include "window.h"

/* What 32 bits of the source hold when they meet the weights: one f32, two bf16, two s16 or four
 * bytes. Weights match, except that bytes meet s8. */
enum word { WORD_F32, WORD_BF16, WORD_S16, WORD_U8, WORD_S8 };

/* A source of `channels` per group, seen through three windows. Strides count bytes, and are for
 * N, C, D, H and W. A matrix is N images of one pixel. */
struct image {
    struct ref at;
    enum data_type type;
    int64_t channels, strides[5];
    struct window windows[3];
};

enum fusion_kind {
    FUSION_NONE,
    FUSION_REGISTERS, /* f32 to f32 with no scales, or s32 unchanged: the tile can store it */
    FUSION_FLOAT,     /* to f32 or bf16 */
    FUSION_QUANTIZED  /* integer sums to s8 or u8 */
};

/* The usual epilogue, which needs no interpreter:
 *     clamp(x * src_scale * weights_scale + bias + sum_scale * (addend - sum_zero_point))
 *         / dst_scale + dst_zero_point
 * The ints index the epilogue's operands, and are 0 when absent; but `addend` may be dst.
 * Only `weights_scale`, `bias` and `addend` may vary. The epilogue's last `activations` stages are
 * left out of it. They then run in place on dst, which is f32. */
struct fusion {
    enum fusion_kind kind;
    int src_scale, weights_scale, bias, has_addend, addend, has_clamp, dst_scale, dst_zero_point;
    float sum_scale, sum_zero_point, low, high;
    int activations;
};

/* Where sums go. The zero points index the epilogue's operands too. */
struct output {
    struct fusion fusion;
    int src_zero_point, weights_zero_point;
    int corrects_rows; /* the weights have a zero point, or the source has one per row */
    struct epilogue epilogue;
};

enum { MAX_BLOCK_ROWS = 204, MAX_BLOCK_TAPS = 64 };

/* How a result of `rows` by `cols` is cut into items. Rows are shared out evenly. */
struct blocking {
    int64_t rows, cols, row_blocks, block_cols;
    int rows_fastest;
};

/* Up to four axes that act as one. Strides count elements. */
struct walk {
    int64_t dims[4], strides[4];
};

/* A batch of matrices that are packed, each as panels [depth][panel_cols] of words. The last panel
 * is cut to whole vectors. `k` is in runs of `run` elements, each padded to whole words. Integer
 * weights are followed by each column's sum. */
struct pack_params {
    struct ref src, dst;
    enum data_type type;
    enum word word;
    int batch_rank;
    int64_t batch_dims[MAX_DIMS], batch_strides[MAX_DIMS];
    struct walk k, n;
    int64_t run, depth, cols, panel_cols, block_cols, matrix_bytes;
};

/* Copies an image into `dst` as [N][D][H][W][group][depth] words, with the padding that the windows
 * give as `before`, and `output` as each padded size. Pixels are `pixel_bytes` apart. If that is
 * less than whole words, the source is dense and of one group, and a word may hold parts of two
 * pixels. */
struct pack_source_params {
    struct image src;
    struct ref dst, zero_point;
    enum word word;
    int64_t groups, depth, block_pixels, pixel_bytes;
};

/* Faults unless the zero point lies from `low` to `high`. */
struct zero_point_params {
    struct ref zero_point;
    int32_t low, high;
};
