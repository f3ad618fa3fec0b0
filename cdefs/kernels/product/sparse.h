/* Products with a source that is largely zeros, as one is after a ReLU. */
#pragma once
#include "include/gemm.h"
#include "kernels/product/tile.h"

/* Whether a sample of the tile's rows has at most this share of words that are not zero. */
#define is_sparse BASE_NAME(is_sparse)
int is_sparse(const struct tile *t, int64_t rows, float density);

/* Writes the tile's sums as [rows][SPARSE_COLS], for whole panels that lie `panel_bytes` apart.
 * Each sum takes its terms in the tile's order. The depth must be whole vectors. */
#define multiply_sparse BASE_NAME(multiply_sparse)
void multiply_sparse(const struct tile *t, int64_t rows, int64_t panel_bytes, float *sums);
