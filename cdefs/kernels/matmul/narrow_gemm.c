/* Many rows of f32 times narrow weights, which are widened one panel at a time for the tile. */
#include "kernels/matmul/narrow.h"

/* Where the vectors of one narrow panel go in the tile's panels. Only the first `count` are there.
 */
struct targets {
    float *to[PANEL_VECTORS];
    int64_t step[PANEL_VECTORS], count;
};

INLINE void widen_line(enum narrow_kind kind, const char *line, int count, const struct coding *c,
                       struct targets *t)
{
    fetch_ahead(line);
    UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
        if (v >= t->count)
            break;
        vs32 words = has_codes(kind) ? vs32_load(line + v * VBYTES) : (vs32){0};
        UNROLLED_FOR (int i = 0; i < 8; i++, t->to[v] += t->step[v]) {
            if (i >= count)
                break;
            vf32_store(t->to[v], has_codes(kind)
                                     ? (word_codes(kind, words, i) - c->zero[v]) * c->scale[v]
                                     : vf32_load_as(float_type(kind), line + 2 * v * VLEN));
        }
    }
}

/* The region is of one narrow panel, and starts at a whole word. */
INLINE void widen_codes(enum narrow_kind kind, const struct narrow *n, const struct context *ctx,
                        const char *panel, struct region r, struct targets t)
{
    const int each = codes_per_word(kind);
    int64_t k = r.k, end = r.k + r.depth, group = k / n->group, last = (end - 1) / n->group;
    while (group <= last) {
        struct coding codings[MAX_CODINGS];
        int64_t count = min64(MAX_CODINGS, last + 1 - group);
        load_codings(n, ctx, r.col, group, count, codings);
        for (const struct coding *c = codings; c < codings + count; c++, group++) {
            const struct coding coding = *c;
            const char *line = panel + (group * (n->run - n->group) + k) / each * WORD_LINE;
            int64_t left = min64((group + 1) * n->group, end) - k;
            for (k += left; left >= each; left -= each, line += WORD_LINE)
                widen_line(kind, line, each, &coding, &t);
            if (left)
                widen_line(kind, line, (int)left, &coding, &t);
        }
    }
}

INLINE void widen_as(enum narrow_kind kind, const struct narrow *n, const struct context *ctx,
                     const char *weights, struct region r, float *panels)
{
    for (int64_t c = 0; c < r.cols; c += NARROW_COLS) {
        const char *panel = weights + (r.col + c) / NARROW_COLS * n->panel_bytes;
        struct targets t = {.count = ceil_div(r.cols - c, VLEN)};
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            if (v < t.count)
                t.to[v] = panel_column(panels, r, c + v * VLEN, &t.step[v]);
        if (has_codes(kind))
            widen_codes(kind, n, ctx, panel, (struct region){r.k, r.depth, r.col + c, 0}, t);
        else
            for (int64_t k = r.k; k < r.k + r.depth; k++)
                widen_line(kind, panel + 2 * NARROW_COLS * k, 1, NULL, &t);
    }
}

static void widen(const struct matmul_params *p, const struct context *ctx, const char *weights,
                  struct region r, float *panels){
#define WIDEN(kind) widen_as(kind, &p->narrow, ctx, weights, r, panels)
    FOR_KIND(p -> narrow.kind, WIDEN)}

KERNEL(narrow_gemm, matmul_params)
{
    multiply_converting(p, ctx, item, widen, multiply_f32);
}
