/* One row at a time, and only its words that are not zero. Each product then loads its own weight,
 * so the weights are taken in slices that stay in L1. */
#include "kernels/product/sparse.h"
#include "integers.h"

enum { SLICE = 64, VECTORS = SPARSE_COLS / VLEN, PANELS = VECTORS / TILE_V, SAMPLES = 5 };
enum { WORD_BYTES = 4 * TILE_N, SLICE_LINES = SLICE * WORD_BYTES / 64 };

/* Bit k is set unless word k is zero. */
INLINE uint64_t nonzero_bits(const f32 *x, int64_t words)
{
    uint64_t bits = 0;
    UNROLLED_FOR (int k = 0; k < SLICE; k += VLEN)
        if (k < words)
            bits |= (uint64_t)vf32_nonzero_bits(vf32_load(x + k)) << k;
    return bits;
}

INLINE const f32 *row_of(const struct tile *t, int64_t tap, int64_t row)
{
    return (const f32 *)(t->rows[tap * t->tap_stride + row] + (uintptr_t)t->offsets[tap]);
}

int is_sparse(const struct tile *t, int64_t rows, float density)
{
    int64_t nonzeros = 0, words = t->taps * t->depth;
    for (int64_t sample = 0; sample < SAMPLES; sample++) {
        int64_t row = (2 * sample + 1) * rows / (2 * SAMPLES);
        for (int64_t tap = 0; tap < t->taps; tap++)
            for (int64_t k = 0; k < t->depth; k += SLICE)
                nonzeros +=
                    __builtin_popcountll(nonzero_bits(row_of(t, tap, row) + k, t->depth - k));
        if (nonzeros == words * (sample + 1))
            return 0;
    }
    return (float)nonzeros <= density * (float)(SAMPLES * words);
}

/* A slice of the weights, and the words of each row that meet it. */
struct slice {
    const uintptr_t *rows;
    uintptr_t offset, next;
    const char *weights;
    int64_t words, panel_bytes;
};

INLINE vf32 weights_at(const char *w, int64_t panel_bytes, int v)
{
    return vf32_load((const f32 *)(w + v / TILE_V * panel_bytes) + v % TILE_V * VLEN);
}

/* Zero times an infinity is NaN, so beside such a weight no word may be skipped. */
static uint64_t unskippable_bits(const struct slice *s)
{
    vf32 probes[VECTORS] = {0};
    for (int64_t k = 0; k < s->words; k++)
        UNROLLED_FOR (int v = 0; v < VECTORS; v++)
            probes[v] = vf32_fma(weights_at(s->weights + k * WORD_BYTES, s->panel_bytes, v),
                                 (vf32){0}, probes[v]);
    UNROLLED_FOR (int v = 1; v < VECTORS; v++)
        probes[0] += probes[v];
    return vs32_any(probes[0] != 0) ? ~(uint64_t)0 >> (SLICE - s->words) : 0;
}

static __attribute__((noinline)) void add_slice(const struct slice *s, int64_t rows, int first,
                                                float *sums)
{
    uint64_t unskippable = unskippable_bits(s);
    int64_t panel_bytes = s->panel_bytes, lines = ceil_div(SLICE_LINES, rows);
    uintptr_t next = s->next;
    uint64_t coming = nonzero_bits((const f32 *)(s->rows[0] + s->offset), s->words);
    for (int64_t r = 0; r < rows; r++, sums += SPARSE_COLS) {
        const f32 *x = (const f32 *)(s->rows[r] + s->offset);
        uint64_t bits = coming | unskippable;
        coming = nonzero_bits((const f32 *)(s->rows[min64(r + 1, rows - 1)] + s->offset), s->words);
        uintptr_t later = s->rows[min64(r + 3, rows - 1)] + s->offset;
        UNROLLED_FOR (unsigned byte = 0; byte < 4 * SLICE; byte += 64)
            __builtin_prefetch((const void *)(later + byte));
        for (int64_t line = 0; line < lines; line++, next += 64)
            UNROLLED_FOR (int panel = 0; panel < PANELS; panel++)
                __builtin_prefetch((const void *)(next + (uintptr_t)(panel * panel_bytes)), 0, 2);

        vf32 sum[VECTORS];
        UNROLLED_FOR (int v = 0; v < VECTORS; v++)
            sum[v] = first ? (vf32){0} : vf32_load(sums + v * VLEN);
        for (const char *weights = s->weights; bits; bits &= bits - 1) {
            uint64_t k = (unsigned)__builtin_ctzll(bits);
            vf32 word = vf32_splat(x[k]);
            const char *w = weights + k * WORD_BYTES;
            OPAQUE(w);
            UNROLLED_FOR (int v = 0; v < VECTORS; v++)
                sum[v] = vf32_fma(word, weights_at(w, panel_bytes, v), sum[v]);
        }
        UNROLLED_FOR (int v = 0; v < VECTORS; v++)
            vf32_store(sums + v * VLEN, sum[v]);
    }
}

void multiply_sparse(const struct tile *t, int64_t rows, int64_t panel_bytes, float *sums)
{
    struct slice s = {.weights = t->weights, .panel_bytes = panel_bytes};
    const char *end = s.weights + t->taps * t->depth * WORD_BYTES;
    for (int64_t tap = 0; tap < t->taps; tap++)
        for (int64_t k = 0; k < t->depth; k += SLICE, s.weights += s.words * WORD_BYTES) {
            s.rows = t->rows + tap * t->tap_stride;
            s.offset = (uintptr_t)(t->offsets[tap] + 4 * k);
            s.words = min64(SLICE, t->depth - k);
            const char *next = s.weights + s.words * WORD_BYTES;
            s.next = next < end ? (uintptr_t)next : t->prefetch;
            add_slice(&s, rows, tap + k == 0, sums);
        }
}
