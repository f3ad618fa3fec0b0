/* Reads the scales and zero points of narrow weights, and the real values of single columns. */
#include "kernels/matmul/narrow.h"

/* Writes `offset` plus each value, for `count` groups. `to` is a field of the first coding. */
INLINE void load_as(enum data_type type, const char *from, int64_t cols, int64_t count,
                    float offset, vf32 *to)
{
    const int64_t size = type_size(type);
    for (; count > 0; count--, from += NARROW_COLS * size, to += 2 * PANEL_VECTORS) {
        fetch_values_ahead(from);
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
            int64_t left = cols - v * VLEN;
            to[v] = left > 0 ? vf32_load_as_upto(type, from + v * VLEN * size, left) : (vf32){0};
            to[v] += offset;
        }
    }
}

/* Absent values are zero. */
static void load_values(enum data_type type, const char *values, int64_t index, int64_t cols,
                        int64_t count, float offset, vf32 *to)
{
    if (!values) {
        for (; count > 0; count--, to += 2 * PANEL_VECTORS)
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
                to[v] = vf32_splat(offset);
        return;
    }
    values += index * type_size(type);
#define LOAD(type)                                                                                 \
    (cols >= NARROW_COLS ? load_as(type, values, NARROW_COLS, count, offset, to)                   \
                         : load_as(type, values, cols, count, offset, to))
    FOR_TYPE(type, LOAD)
}

void load_codings(const struct narrow *n, const struct context *ctx, int64_t col, int64_t first,
                  int64_t count, struct coding *codings)
{
    int64_t index = col * n->groups + first * NARROW_COLS, cols = n->cols - col;
    load_values(n->scale_type, at(ctx, n->scales), index, cols, count, n->scales.slot ? -0.0f : 1,
                codings->scale);
    load_values(n->zero_point_type, at(ctx, n->zero_points), index, cols, count, (float)n->offset,
                codings->zero);
}

/* An item is one index, which an earlier job has checked. */
KERNEL(narrow_columns, narrow_columns_params)
{
    const struct narrow *n = &p->narrow;
    int64_t col = ((const s64 *)at(ctx, p->indices))[item];
    col += col < 0 ? n->cols : 0;
    const int64_t lane = col % NARROW_COLS, each = codes_per_word(n->kind);
    const uint32_t mask = n->kind == NARROW_BYTES ? 255 : 15;
    const char *panel = (const char *)at(ctx, p->weights) + col / NARROW_COLS * n->panel_bytes;
    f32 *to = (f32 *)at(ctx, p->dst) + item * n->depth;
    for (int64_t group = 0; group < n->groups; group++) {
        struct coding c;
        load_codings(n, ctx, col - lane, group, 1, &c);
        float zero = c.zero[lane / VLEN][lane % VLEN], scale = c.scale[lane / VLEN][lane % VLEN];
        const u32 *word = (const u32 *)(panel + group * n->run / each * WORD_LINE) + lane;
        for (int64_t left = min64(n->group, n->depth - group * n->group); left > 0;
             word += NARROW_COLS)
            for (int i = 0; i < each && left > 0; i++, left--)
                *to++ = ((float)(*word >> code_shift(i) & mask) - zero) * scale;
    }
}
