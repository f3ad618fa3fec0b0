/* Defines MULTIPLY, a tile_fn. The includer also defines `lanes` (the vector type), SPLAT(address),
 * DOT(sum, a, b), STEP(t) and K_UNROLL; and INTEGER, if the sums are s32. */
#include "kernels/tile.h"

#ifdef INTEGER
#define ADD(a, b) (vs32)((vu32)(a) + (vu32)(b))
#define AT_LEAST(x, low) (x)
#define AT_MOST(x, high) (x)
#else
#define ADD(a, b) ((a) + (b))
#define AT_LEAST(x, low) vf32_max(vf32_splat(low), x)
#define AT_MOST(x, high) vf32_min(vf32_splat(high), x)
#endif

/* A run of tiles of one height. */
struct strip {
    int64_t row, tiles;
    uintptr_t prefetch;
    int64_t prefetch_step;
};

enum { PREFETCHES = (TILE_N * K_UNROLL + 127) / 128 };

INLINE void accumulate(lanes sum[TILE_M][TILE_V], const uintptr_t *a, int64_t offset, const char *w,
                       int M, int V)
{
    lanes b[TILE_V];
    UNROLLED_FOR (int v = 0; v < V; v++) {
        lanes loaded = (lanes)vs32_load(w + v * sizeof(lanes));
        PIN_VECTOR(loaded);
        b[v] = loaded;
    }
    UNROLLED_FOR (int m = 0; m < M; m++) {
        lanes x = SPLAT((const void *)(a[m] + (uintptr_t)offset));
#if defined(INTEGER) && defined(ACCUMULATE_DOT_PAIR)
        if (V == 2) {
            ACCUMULATE_DOT_PAIR(sum[m][0], sum[m][1], x, b[0], b[1]);
            continue;
        }
#endif
        UNROLLED_FOR (int v = 0; v < V; v++) {
            lanes next = sum[m][v];
            DOT(next, x, b[v]);
            PIN_VECTOR(next);
            sum[m][v] = next;
        }
    }
}

INLINE void prefetch_rows(const void *data, int64_t stride, int64_t row, int M, int V)
{
    const char *line = (const char *)data + row * stride * 4;
    UNROLLED_FOR (int m = 0; m < M; m++, line += stride * 4)
        UNROLLED_FOR (int byte = 0; byte < V * VLEN * 4; byte += 64)
            __builtin_prefetch(line + byte);
}

INLINE void finish(lanes sum[TILE_M][TILE_V], const struct tile *t, int64_t row, int M, int V)
{
    UNROLLED_FOR (int i = 0; i < 3; i++)
        if (t->adds[i].data) {
            int64_t stride = t->adds[i].stride;
            const s32 *add = (const s32 *)t->adds[i].data + row * stride;
            UNROLLED_FOR (int m = 0; m < M; m++, add += stride)
                UNROLLED_FOR (int v = 0; v < V; v++)
                    sum[m][v] = ADD(sum[m][v], (lanes)vs32_load(add + v * VLEN));
        }
    if (t->has_clamp) {
        UNROLLED_FOR (int m = 0; m < M; m++)
            UNROLLED_FOR (int v = 0; v < V; v++)
                sum[m][v] = AT_LEAST(sum[m][v], t->low);
        if (t->high < INFINITY)
            UNROLLED_FOR (int m = 0; m < M; m++)
                UNROLLED_FOR (int v = 0; v < V; v++)
                    sum[m][v] = AT_MOST(sum[m][v], t->high);
    }
    int64_t stride = t->out_stride;
    s32 *out = (s32 *)t->out + row * stride;
    UNROLLED_FOR (int m = 0; m < M; m++, out += stride)
        UNROLLED_FOR (int v = 0; v < V; v++)
            vs32_store(out + v * VLEN, (vs32)sum[m][v]);
}

INLINE int all_equal(const volatile uintptr_t *a, uintptr_t value, int M)
{
    UNROLLED_FOR (int m = 0; m < M; m++)
        if (a[m] != value)
            return 0;
    return 1;
}

INLINE void run_strip(const struct tile *t, struct strip *s, int M, int V)
{
    const int64_t k_bytes = V * (int64_t)sizeof(lanes), step = STEP(t);
    uintptr_t prefetch = s->prefetch;
    for (int64_t end = s->row + s->tiles * M; s->row < end; s->row += M) {
        lanes sum[TILE_M][TILE_V];
        UNROLLED_FOR (int m = 0; m < M; m++)
            UNROLLED_FOR (int v = 0; v < V; v++)
                sum[m][v] = (lanes){0};
        prefetch_rows(t->out, t->out_stride, s->row, M, V);
        if (t->adds[2].data && t->adds[2].data != t->out)
            prefetch_rows(t->adds[2].data, t->adds[2].stride, s->row, M, V);

        const char *w = t->weights;
        const uintptr_t *rows = t->rows + s->row;
        for (int64_t tap = 0; tap < t->taps; tap++, rows += t->tap_stride) {
            uintptr_t a[TILE_M];
            UNROLLED_FOR (int m = 0; m < M; m++)
                a[m] = rows[m];
            const char *w_end = w + t->depth * k_bytes;
            if (__builtin_expect(a[0] == t->zeros, 0) && all_equal(rows, t->zeros, M)) {
                w = w_end;
                continue;
            }
            int64_t offset = t->offsets[tap];
            for (int64_t odd = t->depth & (K_UNROLL - 1); odd > 0; odd--) {
                accumulate(sum, a, offset, w, M, V);
                w += k_bytes;
                offset += step;
                OPAQUE(offset);
            }
            for (; w != w_end; w += K_UNROLL * k_bytes, prefetch += (uintptr_t)s->prefetch_step) {
                UNROLLED_FOR (int i = 0; i < PREFETCHES; i++)
                    __builtin_prefetch((const void *)(prefetch + 64u * (unsigned)i), 0, 2);
                UNROLLED_FOR (int k = 0; k < K_UNROLL; k++) {
                    accumulate(sum, a, offset, w + k * k_bytes, M, V);
                    offset += step;
                    if (!__builtin_constant_p(step) || k == K_UNROLL - 1)
                        OPAQUE(offset);
                }
            }
        }
        finish(sum, t, s->row, M, V);
    }
    s->prefetch = prefetch;
}

/* One function for each size, so that the bounds are constants and the sums stay in registers. */
_Static_assert(TILE_M <= 6 && TILE_V <= 4, "the list of sizes ends there");
#define FOR_WIDTHS(X, M) X(M, 1) X(M, 2) X(M, 3) X(M, 4)
#define FOR_SIZES(X)                                                                               \
    FOR_WIDTHS(X, 1)                                                                               \
    FOR_WIDTHS(X, 2) FOR_WIDTHS(X, 3) FOR_WIDTHS(X, 4) FOR_WIDTHS(X, 5) FOR_WIDTHS(X, 6)
#define DEFINE_STRIP(M, V)                                                                         \
    static void strip_##M##_##V(const struct tile *t, struct strip *s)                             \
    {                                                                                              \
        if (M <= TILE_M && V <= TILE_V)                                                            \
            run_strip(t, s, M, V);                                                                 \
    }
#define LIST_STRIP(M, V) [M - 1][V - 1] = strip_##M##_##V,

FOR_SIZES(DEFINE_STRIP)

/* Heights differ by at most one, since a low tile cannot keep the multipliers busy. */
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
