/* The register tile: up to TILE_M rows by TILE_V vectors of sums of products. */
#pragma once
#include "simd.h"

enum { TILE_N = TILE_V * VLEN };

/* Hides an index from the optimiser, which would otherwise keep a pointer for each of its uses. */
#define OPAQUE(x) __asm__("" : "+r"(x))

/* Rows of 32-bit values; a null `data` is absent. `stride` counts values, and may be 0. */
struct rows {
    const void *data;
    int64_t stride;
};

/* For each row r and column c:
 *     out[r][c] = clamp(sum of a(r, tap, k) * weights[tap * depth + k][c], plus each of `adds`)
 * where a(r, tap, k) is the word at rows[tap * tap_stride + r] + offsets[tap] + k * step bytes.
 * Weights are as wide as the vectors asked for, and those whole vectors are read and written.
 * Only f32 takes a `step` other than 4, and integers are not clamped. */
struct tile {
    const uintptr_t *rows;
    const int64_t *offsets;
    int64_t taps, tap_stride, depth, step;
    uintptr_t zeros; /* a tap at which every row of a tile is this address may be skipped */
    const void *weights;

    struct rows adds[3];
    int has_clamp;
    float low, high;
    void *out;
    int64_t out_stride;
    /* If not null, integer sums are stored as its codes, and `out_stride` counts those. */
    const struct requantizer *codes;

    /* Memory to fetch meanwhile: the weights that come next. */
    uintptr_t prefetch;
    int64_t prefetch_bytes;
};

typedef void tile_fn(const struct tile *t, int64_t rows, int64_t vectors);

#define multiply_f32 BASE_NAME(multiply_f32)
#define multiply_int8 ISA_NAME(multiply_int8)
#define multiply_bf16 ISA_NAME(multiply_bf16)
tile_fn multiply_f32, multiply_int8, multiply_bf16;
