/* A few rows of f32 times narrow weights, which are widened in registers. */
#include "kernels/matmul/narrow.h"

/* The most rows at a time, and the most products that are summed in registers. Each row has two
 * sums, for even and odd k, to hide the latency of adding. */
enum { MAX_ROWS = PANEL_VECTORS > 2 ? 1 : 2, PIECE = 512 };

/* Adds `count` of the k that one line of the panel holds. */
INLINE void add_line(enum narrow_kind kind, int rows, int count, const struct panel_product *g,
                     vf32 sum[2][MAX_ROWS][PANEL_VECTORS])
{
    fetch_ahead(g->weights);
    UNROLLED_FOR (int i = 0; i < 8; i++) {
        if (i >= count)
            break;
        vf32 w[PANEL_VECTORS];
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            if (has_codes(kind))
                w[v] =
                    word_codes(kind, vs32_load(g->weights + v * VBYTES), i) - g->codings->zero[v];
            else
                w[v] =
                    vf32_load_as(float_type(kind), g->weights + 2 * (i * NARROW_COLS + v * VLEN));
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vf32 x = vf32_splat(((const f32 *)(g->src + r * g->src_stride))[i]);
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
                vf32 next = sum[i % 2][r][v];
                ACCUMULATE(next, x, w[v]);
                PIN_VECTOR(next);
                sum[i % 2][r][v] = next;
            }
        }
    }
}

/* Adds `depth` products that share their scales to the sums in memory. */
INLINE void add_piece(enum narrow_kind kind, int rows, struct panel_product g, int64_t depth)
{
    const int each = has_codes(kind) ? codes_per_word(kind) : 2;
    vf32 sum[2][MAX_ROWS][PANEL_VECTORS] = {0};
    for (; depth >= each; depth -= each, g.src += 4 * each, g.weights += WORD_LINE)
        add_line(kind, rows, each, &g, sum);
    if (depth)
        add_line(kind, rows, (int)depth, &g, sum);
    UNROLLED_FOR (int r = 0; r < rows; r++)
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
            float *to = g.sums + r * g.sums_stride + v * VLEN;
            vf32 total = sum[0][r][v] + sum[1][r][v];
            vf32_store(to, vf32_fma(total, g.codings->scale[v], vf32_load(to)));
        }
}

INLINE void multiply_rows(enum narrow_kind kind, int rows, struct panel_product g)
{
    const struct narrow n = *g.narrow;
    const int64_t k_bytes = has_codes(kind) ? WORD_LINE / codes_per_word(kind) : 2 * NARROW_COLS;
    for (int64_t group = g.first; group < g.end; group++, g.codings++) {
        int64_t depth = min64(n.group, n.depth - group * n.group);
        for (int64_t k = 0; k < depth; k += PIECE) {
            struct panel_product piece = g;
            piece.src += 4 * (group * n.group + k);
            piece.weights += (group * n.run + k) * k_bytes;
            add_piece(kind, rows, piece, min64(PIECE, depth - k));
        }
    }
}

static void multiply(const struct panel_product *whole)
{
    struct panel_product g = *whole;
    for (int64_t rows; g.rows > 0; g.rows -= rows) {
        rows = min64(g.rows, MAX_ROWS);
#define MULTIPLY(kind)                                                                             \
    (rows == MAX_ROWS ? multiply_rows(kind, MAX_ROWS, g) : multiply_rows(kind, 1, g))
        FOR_KIND(g.narrow->kind, MULTIPLY)
        g.src += rows * g.src_stride;
        g.sums += rows * g.sums_stride;
    }
}

KERNEL(narrow_gemv, matmul_params)
{
    multiply_by_panels(p, ctx, item, 1, multiply);
}
