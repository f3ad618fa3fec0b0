/* Reads the panels of `struct narrow`. */
#pragma once
#include "kernels/matmul/matmul.h"

enum { PANEL_VECTORS = NARROW_COLS / VLEN, WORD_LINE = 4 * NARROW_COLS };
/* How far ahead of their use the weights and their scales are fetched, in bytes. */
enum { WEIGHTS_AHEAD = 6144, VALUES_AHEAD = 2048 };
/* The groups whose scales and zero points are converted at a time. */
enum { MAX_CODINGS = 64 };

INLINE int has_codes(enum narrow_kind kind)
{
    return kind == NARROW_NIBBLES || kind == NARROW_BYTES;
}

INLINE int codes_per_word(enum narrow_kind kind)
{
    return kind == NARROW_NIBBLES ? 8 : 4;
}

INLINE enum data_type float_type(enum narrow_kind kind)
{
    return kind == NARROW_BF16 ? TYPE_BF16 : TYPE_F16;
}

/* Where a word's code `i` starts, in bits. */
INLINE int code_shift(int i)
{
    return 8 * (i % 4) + 4 * (i / 4);
}

INLINE vf32 word_codes(enum narrow_kind kind, vs32 words, int i)
{
    return vf32_from_s32((vs32)((vu32)words >> code_shift(i)) & (kind == NARROW_BYTES ? 255 : 15));
}

/* In one group of a panel, a stored code stands for (code - zero) * scale. */
struct coding {
    vf32 scale[PANEL_VECTORS], zero[PANEL_VECTORS];
};

/* Converts `count` groups from `first` on, of the panel that starts at column `col`. */
#define load_codings BASE_NAME(load_codings)
void load_codings(const struct narrow *n, const struct context *ctx, int64_t col, int64_t first,
                  int64_t count, struct coding *codings);

/* Into L2, which can have more misses under way than L1. */
INLINE void fetch_ahead(const char *weights)
{
    __builtin_prefetch((const void *)((uintptr_t)weights + WEIGHTS_AHEAD), 0, 2);
}

INLINE void fetch_values_ahead(const char *values)
{
    __builtin_prefetch((const void *)((uintptr_t)values + VALUES_AHEAD), 0, 2);
}

/* Some rows of the source, times groups `first` to `end` of one panel, added to `sums`. The source
 * and the panel are given from their start. Strides count bytes for the source, and floats for the
 * sums. A kernel that takes two panels finds the second `next_panel` bytes on, and its codings
 * MAX_CODINGS on. */
struct panel_product {
    const struct narrow *narrow;
    const struct coding *codings;
    const char *src, *weights;
    float *sums;
    int64_t first, end, rows, src_stride, sums_stride, next_panel;
};

/* One item of a kernel that keeps its sums in memory, and takes one or two panels at a time. A last
 * panel that has no partner is taken twice. */
INLINE void multiply_by_panels(const struct matmul_params *p, const struct context *ctx,
                               int64_t item, int panels,
                               void multiply(const struct panel_product *))
{
    const struct narrow *n = &p->narrow;
    struct share s = share_of(&p->blocking, item);
    /* These kernels have tiles of their own, whose heights divide 8. */
    int64_t height = ceil_div(p->blocking.rows, 8 * p->blocking.row_blocks) * 8;
    s.row = s.row_block * height;
    s.rows = min64(height, p->blocking.rows - s.row);
    if (s.rows <= 0)
        return;
    struct block b = {at(ctx, p->sums),
                      ceil_div(s.cols, panels * NARROW_COLS) * panels * NARROW_COLS,
                      s.batch * p->blocking.rows + s.row,
                      s.rows,
                      s.col,
                      s.cols};
    struct coding codings[2 * MAX_CODINGS];
    struct panel_product g = {
        .narrow = n,
        .codings = codings,
        .src = matrix_at(p, ctx, &p->src, s.batch) + s.row * p->src.row_stride,
        .weights = matrix_at(p, ctx, &p->weights, s.batch) + s.col / NARROW_COLS * n->panel_bytes,
        .rows = s.rows,
        .src_stride = p->src.row_stride,
        .sums_stride = b.stride,
    };
    memset(b.data, 0, (size_t)(b.rows * b.stride) * sizeof(float));
    for (int64_t c = 0; c < s.cols; c += panels * NARROW_COLS, g.weights += panels * n->panel_bytes)
        for (g.first = 0; g.first < n->groups; g.first = g.end) {
            int has_partner = c + NARROW_COLS < s.cols;
            g.end = min64(g.first + MAX_CODINGS, n->groups);
            g.sums = b.data + c;
            g.next_panel = has_partner * n->panel_bytes;
            for (int i = 0; i < panels; i++)
                load_codings(n, ctx, s.col + c + i * has_partner * NARROW_COLS, g.first,
                             g.end - g.first, codings + i * MAX_CODINGS);
            multiply(&g);
        }
    output_block(&p->output, ctx, &b, 0);
}

/* Expands `call(K)` with K the constant that equals `kind`. */
#define FOR_KIND(kind, call)                                                                       \
    switch (kind) {                                                                                \
    case NARROW_NIBBLES: call(NARROW_NIBBLES); break;                                              \
    case NARROW_BYTES: call(NARROW_BYTES); break;                                                  \
    case NARROW_BF16: call(NARROW_BF16); break;                                                    \
    case NARROW_F16: call(NARROW_F16); break;                                                      \
    }
