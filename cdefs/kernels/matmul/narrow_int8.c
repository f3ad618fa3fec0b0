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
INLINE void round_block(const struct narrow *n, const f32 *src, int64_t count,
                        struct rounded_block *to)
{
    enum { VECTORS = NARROW_BLOCK / VLEN };
    vf32 x[VECTORS], sizes = {0}, sum = {0};
    UNROLLED_FOR (int v = 0; v < VECTORS; v++) {
        x[v] = count > v * VLEN ? vf32_load_upto(src + v * VLEN, count - v * VLEN) : (vf32){0};
        sizes = vf32_max_nan(sizes, vf32_abs(x[v]));
    }
    float largest = vs32_any(sizes != sizes) ? NAN : vf32_largest(sizes);
    char codes[2 * NARROW_BLOCK];
    UNROLLED_FOR (int v = 0; v < VECTORS; v++) {
        vf32 code = vf32_round(vf32_nan_to_zero(x[v] / largest) * 127);
        sum += code;
        if (method_for(n->kind) == DOT_HALVES) {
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
    for (int64_t i = 0; i < rounded_bytes(n->kind, n->block) - ROUNDED_HEADER; i += 8)
        memcpy(to->codes + i, codes + i, 8);
}

KERNEL(round_source, round_source_params)
{
    const struct narrow *n = &p->narrow;
    for (int64_t r = item * p->block_rows; r < min64((item + 1) * p->block_rows, p->rows); r++) {
        const f32 *src = (const f32 *)at(ctx, p->src) + r * n->depth;
        char *to = (char *)at(ctx, p->dst) + r * p->dst_stride;
        for (int64_t start = 0; start < n->depth; start += n->group) {
            int64_t end = min64(start + n->group, n->depth);
            for (int64_t k = start; k < end; k += n->block, to += rounded_bytes(n->kind, n->block))
                round_block(n, src + k, min64(n->block, end - k), (struct rounded_block *)to);
        }
    }
}

enum { MAX_ROWS = VLEN == 16 ? 8 : TILE_M > 4 ? 4 : 2 };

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

INLINE void add_word(enum narrow_kind kind, int rows, const struct panel_product *o, int64_t word,
                     vs32 sum[MAX_ROWS][PANEL_VECTORS])
{
    const int parts = codes_per_word(kind) / (method_for(kind) == DOT_HALVES ? 2 : 4);
    const char *line = o->weights + word * WORD_LINE;
    fetch_ahead(line);
    UNROLLED_FOR (int part = 0; part < parts; part++) {
        vs32 w[PANEL_VECTORS];
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
            w[v] = word_part(kind, vs32_load(line + v * VBYTES), part);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            const struct rounded_block *x = (const void *)(o->src + r * o->src_stride);
            vs32 codes = vs32_splat(((const s32 *)x->codes)[word * parts + part]);
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
                vs32 next = add_products(kind, sum[r][v], w[v], codes);
                PIN_VECTOR(next);
                sum[r][v] = next;
            }
        }
    }
}

INLINE void add_block(enum narrow_kind kind, int rows, int64_t block, const struct panel_product *o)
{
    vs32 sum[MAX_ROWS][PANEL_VECTORS] = {0};
    if (__builtin_constant_p(block))
        UNROLLED_FOR (int word = 0; word < NARROW_BLOCK / codes_per_word(kind); word++)
            add_word(kind, rows, o, word, sum);
    else
        for (int64_t word = 0; word < block / codes_per_word(kind); word++)
            add_word(kind, rows, o, word, sum);
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        const struct rounded_block *x = (const void *)(o->src + r * o->src_stride);
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) {
            vs32 total = sum[r][v];
            if (method_for(kind) == PAIR_BYTES)
                total = vs32_dot_s16((vs32){0}, total, vs32_splat(0x10001));
            vf32 zero = o->codings->zero[v];
            if (kind == NARROW_BYTES && INT8_SOURCE == TYPE_S8)
                zero -= 128;
            vf32 y = vf32_fma(zero, vf32_splat(x->negated_sum), vf32_from_s32(total));
            float *to = o->sums + r * o->sums_stride + v * VLEN;
            vf32_store(to, vf32_fma(y * o->codings->scale[v], vf32_splat(x->scale), vf32_load(to)));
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

/* `src` is the rounded source. */
KERNEL(narrow_int8, matmul_params)
{
    multiply_by_panels(p, ctx, item, multiply);
}
