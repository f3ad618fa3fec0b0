/* What the kernels that stream through rows of floats share. */
#pragma once
#include "include/grid.h"
#include "simd.h"

/* A longer sum goes on in double precision. */
enum { SUM_BLOCK = 2048 };

struct patch {
    int64_t row, rows, col, cols;
};

/* Splits `item` into a patch and a matrix, and leaves the matrix's number in `item`. */
INLINE struct patch take_patch(const struct grid *g, int64_t *item)
{
    int64_t col = take_digit(item, ceil_div(g->cols, g->patch_cols)) * g->patch_cols;
    int64_t row = take_digit(item, ceil_div(g->rows, g->patch_rows)) * g->patch_rows;
    return (struct patch){row, min64(g->patch_rows, g->rows - row), col,
                          min64(g->patch_cols, g->cols - col)};
}

/* vf32_load_upto, with `fill` in the other lanes. */
INLINE vf32 vf32_load_padded(const f32 *p, int64_t n, vf32 fill)
{
    if (n >= VLEN)
        return vf32_load(p);
    return vf32_select(vs32_iota() < (int)n, vf32_load_first(p, (int)n), fill);
}

/* Runs the statements for each vector of [first, end), with `i` at its start and `n` its length.
 * They are compiled once with a constant `n` of VLEN, and once for a short last vector. */
#define FOR_VECTORS(first, end, ...)                                                               \
    do {                                                                                           \
        int64_t i = (first);                                                                       \
        for (const int64_t n = VLEN; i + n <= (end); i += n) {                                     \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (i < (end)) {                                                                           \
            const int64_t n = ((end) - i) & (VLEN - 1);                                            \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* The same, unrolled, with `chain` naming one of CHAINS independent accumulators. */
enum { CHAINS = 4 };
#define FOR_CHAINS(first, end, ...)                                                                \
    do {                                                                                           \
        int64_t done = (first);                                                                    \
        for (; done + CHAINS * VLEN <= (end); done += CHAINS * VLEN)                               \
            UNROLLED_FOR (int chain = 0; chain < CHAINS; chain++) {                                \
                const int64_t i = done + chain * VLEN, n = VLEN;                                   \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        enum { chain = 0 };                                                                        \
        FOR_VECTORS(done, end, __VA_ARGS__);                                                       \
    } while (0)

INLINE float chain_sum(const vf32 chains[CHAINS])
{
    return vf32_sum((chains[0] + chains[1]) + (chains[2] + chains[3]));
}
