/* Rounds the source to 8 bits, block by block, and multiplies it by narrow codes as integers. */
#include "kernels/matmul/narrow.h"

/* A rounded row is a run of these. An element stands for `scale * code`. Codes are s8 where the
 * instruction set can multiply them so. Otherwise they are s16, with each four in the order
 * 0, 2, 1, 3, which is how a shift and a mask take the codes from a word of the weights. */
struct rounded_block {
    float scale, negated_sum;
    char codes[];
};

_Static_assert(sizeof(struct rounded_block) == ROUNDED_HEADER, "planning books this much");

enum method {
    DOT_BYTES,  /* four products at a time, into 32 bits */
    PAIR_BYTES, /* two at a time into 16 bits, which a block of nibbles cannot overflow */
    DOT_HALVES  /* two of s16 at a time, into 32 bits */
};

INLINE enum method method_for(__attribute__((unused)) enum narrow_kind kind)
{
    if (INT8_SOURCE != TYPE_NONE)
        return DOT_BYTES;
#ifdef vs16_dot_bytes
    if (kind == NARROW_NIBBLES)
        return PAIR_BYTES;
#endif
    return DOT_HALVES;
}

INLINE int64_t rounded_bytes(enum narrow_kind kind, int64_t block)
{
    return ROUNDED_HEADER + block * (method_for(kind) == DOT_HALVES ? 2 : 1);
}

/* `count` elements, and zeros to the end of the block. A NaN or an infinity spoils the scale. */
INLINE void round_block(int halves, int64_t block, const f32 *src, int64_t count,
                        struct rounded_block *to)
{
    enum { VECTORS = NARROW_BLOCK / VLEN };
    vf32 x[VECTORS], sizes = {0}, sum = {0};
    UNROLLED_FOR (int v = 0; v < VECTORS; v++) {
        x[v] = count > v * VLEN ? vf32_load_upto(src + v * VLEN, count - v * VLEN) : (vf32){0};
        sizes = vf32_max_nan(sizes, vf32_abs(x[v]));
    }
    float largest = vs32_any(sizes != sizes) ? NAN : vf32_largest(sizes);
    char whole[2 * NARROW_BLOCK], *codes = block == NARROW_BLOCK ? to->codes : whole;
    UNROLLED_FOR (int v = 0; v < VECTORS; v++) {
        vf32 code = vf32_round(vf32_nan_to_zero(x[v] / largest) * 127);
        sum += code;
        if (halves) {
            vs32 order = vs32_iota();
            order = (order & ~3) | (order & 1) << 1 | (order & 2) >> 1;
            vs32_store_u16((u16 *)codes + v * VLEN,
                           vf32_round_to_s32(vf32_permute(code, order)) & 0xffff);
        } else {
            vs32_store_s8((s8 *)codes + v * VLEN, vf32_round_to_s32(code));
        }
    }
    to->scale = largest / 127;
    to->negated_sum = -vf32_sum(sum);
    for (int64_t i = 0; block < NARROW_BLOCK && i < block << halves; i += 8)
        memcpy(to->codes + i, whole + i, 8);
}

KERNEL(round_source, round_source_params)
{
    const struct narrow n = p->narrow;
    const int halves = method_for(n.kind) == DOT_HALVES;
    for (int64_t r = item * p->block_rows; r < min64((item + 1) * p->block_rows, p->rows); r++) {
        const f32 *src = (const f32 *)at(ctx, p->src) + r * n.depth;
        char *to = (char *)at(ctx, p->dst) + r * p->dst_stride;
        for (int64_t start = 0; start < n.depth; start += n.group) {
            int64_t end = min64(start + n.group, n.depth);
            for (int64_t k = start; k < end; k += n.block, to += rounded_bytes(n.kind, n.block))
                if (min64(n.block, end - k) == NARROW_BLOCK)
                    round_block(halves, NARROW_BLOCK, src + k, NARROW_BLOCK, (void *)to);
                else
                    round_block(halves, n.block, src + k, min64(n.block, end - k), (void *)to);
        }
    }
}

/* A tile is at least two vectors wide, or loading the source would take longer than multiplying. */
enum { MAX_ROWS = VLEN == 16 ? 8 : TILE_M > 4 ? 4 : 2, TILE_PANELS = PANEL_VECTORS > 1 ? 1 : 2 };
enum { TILE_VECTORS = TILE_PANELS * PANEL_VECTORS };

/* The codes in a vector of words that meet 32 bits of the source, number `part` of the word's. */
INLINE vs32 word_part(enum narrow_kind kind, vs32 words, int part)
{
    if (method_for(kind) == DOT_HALVES) {
        vu16 halves = (vu16)words;
        if (kind == NARROW_BYTES)
            return (vs32)(part ? halves >> 8 : halves & 255);
        return (vs32)(halves >> (8 * (part % 2) + 4 * (part / 2)) & 15);
    }
    if (kind == NARROW_NIBBLES)
        return (vs32)((vu32)words >> 4 * part) & 0x0f0f0f0f;
    return INT8_SOURCE == TYPE_S8 ? words ^ (int32_t)0x80808080 : words;
}

INLINE vs32 add_products(enum narrow_kind kind, vs32 sum, vs32 weights, vs32 src)
{
#ifdef vs16_dot_bytes
    if (method_for(kind) == PAIR_BYTES)
        return (vs32)((vs16)sum + vs16_dot_bytes((vu8)weights, (vu8)src));
#endif
    return method_for(kind) == DOT_BYTES ? vs32_dot(sum, weights, src)
                                         : vs32_dot_s16(sum, weights, src);
}

/* Adds the real value of a block's integer sums. */
INLINE vf32 add_scaled(enum narrow_kind kind, vf32 sum, vs32 total, vf32 zero, vf32 scale,
                       const struct rounded_block *x)
{
    if (method_for(kind) == PAIR_BYTES)
        total = vs32_dot_s16((vs32){0}, total, vs32_splat(0x10001));
    if (kind == NARROW_BYTES && INT8_SOURCE == TYPE_S8)
        zero -= 128;
    vf32 y = vf32_fma(zero, vf32_splat(x->negated_sum), vf32_from_s32(total));
    return vf32_fma(y * scale, vf32_splat(x->scale), sum);
}

INLINE void add_word(enum narrow_kind kind, int rows, const struct panel_product *o, int64_t word,
                     vs32 sum[MAX_ROWS][TILE_VECTORS])
{
    const int parts = codes_per_word(kind) / (method_for(kind) == DOT_HALVES ? 2 : 4);
    const char *line = o->weights + word * WORD_LINE;
    const int64_t step = TILE_PANELS > 1 ? o->next_panel : VBYTES;
    /* Each of two panels is followed by the one that takes its place, two panels on. */
    UNROLLED_FOR (int i = 0; i < TILE_PANELS; i++)
        fetch_ahead(line + (TILE_PANELS > 1 ? (2 + i) * step - WEIGHTS_AHEAD : 0));
    UNROLLED_FOR (int part = 0; part < parts; part++) {
        vs32 w[TILE_VECTORS];
        UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
            w[v] = word_part(kind, vs32_load(line + v * step), part);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            const struct rounded_block *x = (const void *)(o->src + r * o->src_stride);
            vs32 codes = vs32_splat(((const s32 *)x->codes)[word * parts + part]);
            UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) {
                vs32 next = add_products(kind, sum[r][v], w[v], codes);
                PIN_VECTOR(next);
                sum[r][v] = next;
            }
        }
    }
}

INLINE void add_block(enum narrow_kind kind, int rows, int64_t block, const struct panel_product *o)
{
    vs32 sum[MAX_ROWS][TILE_VECTORS] = {0};
    if (__builtin_constant_p(block))
        UNROLLED_FOR (int word = 0; word < NARROW_BLOCK / codes_per_word(kind); word++)
            add_word(kind, rows, o, word, sum);
    else
        for (int64_t word = 0; word < block / codes_per_word(kind); word++)
            add_word(kind, rows, o, word, sum);
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        const struct rounded_block *x = (const void *)(o->src + r * o->src_stride);
        UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) {
            const struct coding *c = o->codings + v / PANEL_VECTORS * MAX_CODINGS;
            float *to = o->sums + r * o->sums_stride + v * VLEN;
            vf32_store(to, add_scaled(kind, vf32_load(to), sum[r][v], c->zero[v % PANEL_VECTORS],
                                      c->scale[v % PANEL_VECTORS], x));
        }
    }
}

INLINE void multiply_rows(enum narrow_kind kind, int rows, int64_t block, struct panel_product o)
{
    const int64_t run = o.narrow->run, block_bytes = block / codes_per_word(kind) * WORD_LINE;
    const int64_t blocks = run / block;
    const char *end = o.weights + min64(o.end * blocks * block_bytes, o.narrow->panel_bytes);
    o.src += o.first * blocks * rounded_bytes(kind, block);
    o.weights += o.first * blocks * block_bytes;
    for (int64_t left = blocks; o.weights < end; o.weights += block_bytes) {
        add_block(kind, rows, block, &o);
        o.src += rounded_bytes(kind, block);
        if (--left == 0) {
            left = blocks;
            o.codings++;
        }
    }
}

/* One function for each height, so that the sums stay in registers. */
#define DEFINE_HEIGHT(name, rows)                                                                  \
    NOINLINE void name(const struct panel_product *o)                                              \
    {                                                                                              \
        const struct narrow *n = o->narrow;                                                        \
        if (n->kind == NARROW_NIBBLES && n->block == NARROW_BLOCK)                                 \
            multiply_rows(NARROW_NIBBLES, rows, NARROW_BLOCK, *o);                                 \
        else if (n->kind == NARROW_NIBBLES)                                                        \
            multiply_rows(NARROW_NIBBLES, rows, n->block, *o);                                     \
        else if (n->block == NARROW_BLOCK)                                                         \
            multiply_rows(NARROW_BYTES, rows, NARROW_BLOCK, *o);                                   \
        else                                                                                       \
            multiply_rows(NARROW_BYTES, rows, n->block, *o);                                       \
    }

DEFINE_HEIGHT(multiply_tile, MAX_ROWS)
DEFINE_HEIGHT(multiply_row, 1)

static void multiply(const struct panel_product *whole)
{
    struct panel_product o = *whole;
    for (int64_t rows; o.rows > 0; o.rows -= rows) {
        rows = o.rows >= MAX_ROWS ? MAX_ROWS : 1;
        (rows == 1 ? multiply_row : multiply_tile)(&o);
        o.src += rows * o.src_stride;
        o.sums += rows * o.sums_stride;
    }
}

/* Scales or zero points for one vector of columns. A panel's are stored whole, even the last. */
INLINE vf32 load_group(enum data_type type, const char *values, int v)
{
    if (type == TYPE_F16)
        return vf32_load_as(TYPE_F16, values + 2 * v * VLEN);
    if (type == TYPE_F32)
        return vf32_load_as(TYPE_F32, values + 4 * v * VLEN);
    return vf32_load_as(type, values + type_size(type) * v * VLEN);
}

/* The integer sums of one whole block of one row. Alternate steps add to two sets of sums, so that
 * neither waits for the last dot product. */
INLINE void dot_block(enum narrow_kind kind, const char *weights, const s32 *codes,
                      vs32 totals[PANEL_VECTORS])
{
    const int parts = codes_per_word(kind) / (method_for(kind) == DOT_HALVES ? 2 : 4);
    const int sets = method_for(kind) == DOT_BYTES && PANEL_VECTORS < 4 ? 2 : 1;
    vs32 sums[2][PANEL_VECTORS] = {0};
    UNROLLED_FOR (int step = 0; step < NARROW_BLOCK / codes_per_word(kind) * parts; step++) {
        const char *line = weights + step / parts * WORD_LINE;
        if (step % parts == 0)
            fetch_ahead(line);
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
            vs32 w = word_part(kind, vs32_load(line + v * VBYTES), step % parts);
            vs32 next = add_products(kind, sums[step % sets][v], w, vs32_splat(codes[step]));
            PIN_VECTOR(next);
            sums[step % sets][v] = next;
        }
    }
    UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
        totals[v] = sums[0][v] + sums[1][v];
}

/* One row times the panels from column `col` on, as in decoding. They lie one after another, and so
 * do their scales, which are used once and go straight into registers. */
INLINE void stream_panels(enum narrow_kind kind, const struct narrow *n, const struct context *ctx,
                          const char *src, const char *weights, const struct block *b)
{
    const int64_t block_bytes = NARROW_BLOCK / codes_per_word(kind) * WORD_LINE;
    const int64_t blocks = n->run / NARROW_BLOCK, panel_bytes = n->panel_bytes;
    const enum data_type scale_type = n->scale_type, zero_type = n->zero_point_type;
    const int64_t scale_size = type_size(scale_type);
    const int64_t zero_size = n->zero_points.slot ? type_size(zero_type) : 0;
    const char *scales = (const char *)at(ctx, n->scales) + b->col * n->groups * scale_size;
    const char *zeros =
        zero_size ? (char *)at(ctx, n->zero_points) + b->col * n->groups * zero_size : NULL;
    const vf32 offset = vf32_splat((float)n->offset);
    for (int64_t c = 0; c < b->cols; c += NARROW_COLS) {
        const char *x = src, *end = weights + panel_bytes;
        vf32 sums[PANEL_VECTORS] = {0};
        for (int64_t left = blocks; weights < end; x += rounded_bytes(kind, NARROW_BLOCK)) {
            const struct rounded_block *block = (const void *)x;
            vs32 totals[PANEL_VECTORS];
            dot_block(kind, weights, (const s32 *)block->codes, totals);
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
                vf32 zero = zeros ? load_group(zero_type, zeros, v) + offset : offset;
                sums[v] = add_scaled(kind, sums[v], totals[v], zero,
                                     load_group(scale_type, scales, v), block);
            }
            weights += block_bytes;
            if (--left == 0 || weights == end) {
                left = blocks;
                fetch_values_ahead(scales += NARROW_COLS * scale_size);
                if (zeros)
                    fetch_values_ahead(zeros += NARROW_COLS * zero_size);
            }
        }
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            vf32_store(b->data + c + v * VLEN, sums[v]);
    }
}

/* `src` is the rounded source. */
KERNEL(narrow_int8, matmul_params)
{
    const struct narrow *n = &p->narrow;
    if (p->blocking.rows > 1 || n->block != NARROW_BLOCK || !n->scales.slot) {
        multiply_by_panels(p, ctx, item, TILE_PANELS, multiply);
        return;
    }
    int64_t col = item * p->blocking.block_cols;
    int64_t cols = min64(p->blocking.block_cols, p->blocking.cols - col);
    struct block b = {at(ctx, p->sums), p->blocking.block_cols, 0, 1, col, cols};
    const char *weights = (const char *)at(ctx, p->weights.at) + col / NARROW_COLS * n->panel_bytes;
    if (n->kind == NARROW_NIBBLES)
        stream_panels(NARROW_NIBBLES, n, ctx, at(ctx, p->src.at), weights, &b);
    else
        stream_panels(NARROW_BYTES, n, ctx, at(ctx, p->src.at), weights, &b);
    output_block(&p->output, ctx, &b, 0);
}
