/* Defines MULTIPLY, a tile_fn. The includer also defines `vector` (the vector type),
 * SPLAT(address), DOT(sum, a, b), STEP(t) and K_UNROLL; and INTEGER, if the sums are s32, with
 * REQUANTIZES if the tile may have `codes`. */
#include "kernels/product/tile.h"

#ifdef REQUANTIZES
#include "kernels/product/requantize.h"
#endif
#ifdef INTEGER
#define IS_FLOAT 0
#define ADD(a, b) (vs32)((vu32)(a) + (vu32)(b))
#else
#define IS_FLOAT 1
#define ADD(a, b) ((a) + (b))
#endif
#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)

/* A run of tiles of one height. */
struct strip {
    int64_t row, tiles;
    uintptr_t prefetch;
    int64_t prefetch_step;
};

/* Lines to fetch in each turn of the loop. Floats need more, since Winograd gives them few rows. */
enum { PREFETCHES = (TILE_N * K_UNROLL + 127) / 128 * (IS_FLOAT && TILE_V > 2 ? 3 : 1) };

INLINE void accumulate(vector sum[TILE_M][TILE_V], const uintptr_t *a, int64_t offset,
                       const char *w, int M, int V)
{
    vector b[TILE_V];
    UNROLLED_FOR (int v = 0; v < V; v++) {
        vector loaded = (vector)vs32_load(w + v * sizeof(vector));
        PIN_VECTOR(loaded);
        b[v] = loaded;
    }
    UNROLLED_FOR (int m = 0; m < M; m++) {
        vector x = SPLAT((const void *)(a[m] + (uintptr_t)offset));
#if defined(INTEGER) && defined(ACCUMULATE_DOT_PAIR)
        if (V == 2) {
            ACCUMULATE_DOT_PAIR(sum[m][0], sum[m][1], x, b[0], b[1]);
            continue;
        }
#endif
        UNROLLED_FOR (int v = 0; v < V; v++) {
            vector next = sum[m][v];
            DOT(next, x, b[v]);
            PIN_VECTOR(next);
            sum[m][v] = next;
        }
    }
}

/* The same row, two tiles on. */
INLINE void prefetch_row(const s32 *row, int64_t stride, int M, int V)
{
    uintptr_t ahead = (uintptr_t)row + 4 * (uintptr_t)(2 * M * stride);
    UNROLLED_FOR (int byte = 0; byte < V * VLEN * 4; byte += 64)
        __builtin_prefetch((const void *)(ahead + (uintptr_t)byte));
}

INLINE void add_rows(vector sum[TILE_M][TILE_V], const struct rows *add, int64_t row, int M, int V)
{
    const s32 *values = add->data;
    int64_t stride = add->stride;
    if (LIKELY(stride == 0)) {
        UNROLLED_FOR (int v = 0; v < V; v++) {
            vector value = (vector)vs32_load(values + v * VLEN);
            UNROLLED_FOR (int m = 0; m < M; m++)
                sum[m][v] = ADD(sum[m][v], value);
        }
        return;
    }
    values += row * stride;
    UNROLLED_FOR (int m = 0; m < M; m++, values += stride) {
        OPAQUE(values);
        UNROLLED_FOR (int v = 0; v < V; v++)
            sum[m][v] = ADD(sum[m][v], (vector)vs32_load(values + v * VLEN));
        prefetch_row(values, stride, M, V);
    }
}

#ifdef REQUANTIZES
INLINE void store_codes(vector sum[TILE_M][TILE_V], const struct tile *t, int64_t row, int M, int V)
{
    const struct requantizer *q = t->codes;
    int64_t stride = t->out_stride;
    char *out = (char *)t->out + row * stride;
    vf32 held[4];
    const vf32 *scales = hold_scales(q, held, V);
    UNROLLED_FOR (int m = 0; m < M; m++, out += stride) {
        vu8 codes = vu8_join_packed(requantize(q, scales, sum[m], V));
        if (HAS_BYTE_MASKS && UNLIKELY(q->cols < V * VLEN))
            vu8_store_some(out, codes, q->cols);
        else
            memcpy(out, &codes, (size_t)V * VLEN);
        __builtin_prefetch((const void *)((uintptr_t)out + (uintptr_t)(2 * M * stride)), 1);
    }
}
#endif

/* Returns the next tile's `out`. The branch hints make a bias and a ReLU the straight path, since
 * each jump is a noticeable cost when the sum is short. */
INLINE s32 *finish(vector sum[TILE_M][TILE_V], const struct tile *t, int64_t row, s32 *out, int M,
                   int V)
{
    UNROLLED_FOR (int i = 0; i < 3; i++)
        if (__builtin_expect(t->adds[i].data != NULL, IS_FLOAT && i == 1))
            add_rows(sum, &t->adds[i], row, M, V);
#ifdef REQUANTIZES
    if (t->codes) {
        store_codes(sum, t, row, M, V);
        return out;
    }
#endif
    if (IS_FLOAT && LIKELY(t->has_clamp)) {
        UNROLLED_FOR (int m = 0; m < M; m++)
            UNROLLED_FOR (int v = 0; v < V; v++)
                sum[m][v] = (vector)vf32_max(vf32_splat(t->low), (vf32)sum[m][v]);
        if (UNLIKELY(float_bits(t->high) != float_bits(INFINITY)))
            UNROLLED_FOR (int m = 0; m < M; m++)
                UNROLLED_FOR (int v = 0; v < V; v++)
                    sum[m][v] = (vector)vf32_min(vf32_splat(t->high), (vf32)sum[m][v]);
    }
    int64_t stride = t->out_stride;
    UNROLLED_FOR (int m = 0; m < M; m++, out += stride) {
        OPAQUE(out);
        UNROLLED_FOR (int v = 0; v < V; v++)
            vs32_store(out + v * VLEN, (vs32)sum[m][v]);
        prefetch_row(out, stride, M, V);
    }
    return out;
}

INLINE int all_equal(const volatile uintptr_t *a, uintptr_t value, int M)
{
    UNROLLED_FOR (int m = 0; m < M; m++)
        if (a[m] != value)
            return 0;
    return 1;
}

/* Adds one tap's `depth` words. Returns where prefetching has got to. */
INLINE uintptr_t add_tap(vector sum[TILE_M][TILE_V], const uintptr_t *a, int64_t offset,
                         const char *w, int64_t depth, int64_t step, uintptr_t prefetch,
                         int64_t prefetch_step, int M, int V)
{
    const int64_t k_bytes = V * (int64_t)sizeof(vector);
    const char *end = w + depth * k_bytes;
    for (int64_t odd = depth & (K_UNROLL - 1); UNLIKELY(odd > 0); odd--) {
        accumulate(sum, a, offset, w, M, V);
        w += k_bytes;
        offset += step;
        OPAQUE(offset);
    }
    for (; w != end; w += K_UNROLL * k_bytes, prefetch += (uintptr_t)prefetch_step) {
        UNROLLED_FOR (int i = 0; i < PREFETCHES; i++)
            __builtin_prefetch((const void *)(prefetch + 64u * (unsigned)i), 0, 2);
        UNROLLED_FOR (int k = 0; k < K_UNROLL; k++) {
            accumulate(sum, a, offset, w + k * k_bytes, M, V);
            offset += step;
            if (!__builtin_constant_p(step) || k == K_UNROLL - 1)
                OPAQUE(offset);
        }
    }
    return prefetch;
}

INLINE void run_strip(const struct tile *t, struct strip *s, int one_tap, int M, int V)
{
    uintptr_t prefetch = s->prefetch;
    int64_t row = s->row;
    s32 *out = (s32 *)t->out + row * t->out_stride;
    for (s->row += s->tiles * M; row < s->row; row += M) {
        vector sum[TILE_M][TILE_V];
        UNROLLED_FOR (int m = 0; m < M; m++)
            UNROLLED_FOR (int v = 0; v < V; v++)
                sum[m][v] = (vector){0};
        const char *w = t->weights;
        const uintptr_t *rows = t->rows + row;
        for (int64_t tap = 0; tap < (one_tap ? 1 : t->taps); tap++, rows += t->tap_stride) {
            uintptr_t a[TILE_M];
            UNROLLED_FOR (int m = 0; m < M; m++)
                a[m] = rows[m];
            const char *next = w + t->depth * V * (int64_t)sizeof(vector);
            if (one_tap || LIKELY(a[0] != t->zeros) || !all_equal(rows, t->zeros, M))
                prefetch = add_tap(sum, a, t->offsets[tap], w, t->depth, STEP(t), prefetch,
                                   s->prefetch_step, M, V);
            w = next;
        }
        out = finish(sum, t, row, out, M, V);
    }
    s->prefetch = prefetch;
}

/* One function for each size, so that the bounds are constants and the sums stay in registers.
 * The whole tile has a second form, without the loop over taps. */
_Static_assert(TILE_M <= 6 && TILE_V <= 4, "the list of sizes ends there");
#define FOR_WIDTHS(X, M) X(M, 1) X(M, 2) X(M, 3) X(M, 4)
#define FOR_SIZES(X)                                                                               \
    FOR_WIDTHS(X, 1)                                                                               \
    FOR_WIDTHS(X, 2) FOR_WIDTHS(X, 3) FOR_WIDTHS(X, 4) FOR_WIDTHS(X, 5) FOR_WIDTHS(X, 6)
#define DEFINE_STRIP(M, V)                                                                         \
    static void strip_##M##_##V(const struct tile *t, struct strip *s)                             \
    {                                                                                              \
        if (M == TILE_M && V == TILE_V && t->taps == 1 && !t->zeros)                               \
            run_strip(t, s, 1, M, V);                                                              \
        else if (M <= TILE_M && V <= TILE_V)                                                       \
            run_strip(t, s, 0, M, V);                                                              \
    }
#define LIST_STRIP(M, V) [M - 1][V - 1] = strip_##M##_##V,

FOR_SIZES(DEFINE_STRIP)

/* The rows are split into tiles whose heights differ by at most one, because a tile with few rows
 * cannot keep the multipliers busy. */
void MULTIPLY(const struct tile *t, int64_t rows, int64_t vectors)
{
    static void (*const strips[6][4])(const struct tile *,
                                      struct strip *) = {FOR_SIZES(LIST_STRIP)};
    uint32_t tiles = ((uint32_t)rows + TILE_M - 1) / TILE_M;
    uint32_t height = (uint32_t)rows / tiles, taller = (uint32_t)rows % tiles;
    uint32_t turns = tiles * (uint32_t)(t->taps * (t->depth / K_UNROLL)) + 1;
    struct strip s = {0, taller, t->prefetch ? t->prefetch : (uintptr_t)t->weights,
                      min64(((uint32_t)t->prefetch_bytes + turns - 1) / turns, 64 * PREFETCHES)};
    if (taller)
        strips[height][vectors - 1](t, &s);
    s.tiles = tiles - taller;
    strips[height - 1][vectors - 1](t, &s);
}
