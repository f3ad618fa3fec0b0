/* Packs weights into the panels that a tile reads. */
#include "kernels/product/words.h"

enum { MAX_PACK_COLS = 256 };

/* Steps through a walk in row-major order. */
struct cursor {
    int64_t index[4], offset;
};

INLINE void advance(struct cursor *c, const struct walk *walk)
{
    for (int d = 3; d >= 0; d--) {
        c->offset += walk->strides[d];
        if (++c->index[d] < walk->dims[d])
            return;
        c->offset -= walk->strides[d] * walk->dims[d];
        c->index[d] = 0;
    }
}

/* Up to VLEN columns, and where their words go. */
struct strip {
    int64_t offsets[VLEN], count, dst_stride;
    int contiguous;
    char *dst;
    vs32 sums;
};

INLINE vs32 load_columns(enum data_type type, enum word word, const char *src,
                         const struct strip *s)
{
    int64_t size = type_size(type);
    if (s->contiguous) {
        src += s->offsets[0] * size;
        return word == WORD_F32    ? (vs32)vf32_load_as(type, src)
               : word == WORD_BF16 ? vs32_load_u16((const u16 *)src)
                                   : vs32_load_s8((const s8 *)src);
    }
    _Alignas(vs32) int32_t x[VLEN] = {0};
    for (int64_t i = 0; i < s->count; i++) {
        const char *element = src + s->offsets[i] * size;
        x[i] = type == TYPE_F32    ? *(const s32 *)element
               : word == WORD_F32  ? (int32_t)float_bits((float)load_scalar(type, element, 0))
               : word == WORD_BF16 ? *(const u16 *)element
                                   : *(const s8 *)element;
    }
    return vs32_load(x);
}

INLINE void pack_as(enum data_type type, enum word word, const struct pack_params *p,
                    const char *src, struct strip *strips, int64_t count)
{
    const int each = (int)per_word(word), bits = 32 / each;
    struct cursor k = {{0}, 0};
    for (int64_t row = 0, left = p->run; row < p->depth; row++) {
        int64_t offsets[4] = {0}, used = min64(left, each);
        for (int i = 0; i < used; i++, advance(&k, &p->k))
            offsets[i] = k.offset * type_size(type);
        left = left > each ? left - each : p->run;
        for (struct strip *s = strips; s < strips + count; s++) {
            vu32 packed = {0};
            UNROLLED_FOR (int i = 0; i < each; i++)
                if (i < used) {
                    vs32 x = load_columns(type, word, src + offsets[i], s);
                    packed |= ((vu32)x & UINT32_MAX >> (32 - bits)) << (i * bits);
                    if (word_is_integer(word))
                        s->sums += x;
                }
            vs32_store(s->dst + row * s->dst_stride, (vs32)packed);
        }
    }
}

/* If each column's elements fill one run of memory, gives the axes of k from slowest to fastest
 * there, with their strides in the packed order. */
static int is_one_run(const struct walk *k, struct walk *in_memory)
{
    int64_t span = 1, found = 4;
    *in_memory = (struct walk){{1, 1, 1, 1}, {0}};
    for (int pass = 0; pass < 4; pass++)
        for (int64_t d = 3, step = 1; d >= 0; step *= k->dims[d--])
            if (k->dims[d] > 1 && k->strides[d] == span && found > 0) {
                in_memory->dims[--found] = k->dims[d];
                in_memory->strides[found] = step;
                span *= k->dims[d];
            }
    for (int d = 0; d < 4; d++)
        if (k->dims[d] > 1 && k->strides[d] <= 0)
            return 0;
    return span == k->dims[0] * k->dims[1] * k->dims[2] * k->dims[3];
}

static int is_in_order(const struct walk *k)
{
    for (int64_t d = 3, step = 1; d >= 0; step *= k->dims[d--])
        if (k->dims[d] > 1 && k->strides[d] != step)
            return 0;
    return 1;
}

/* Up to VLEN words from a run of `count` elements. */
INLINE vf32 load_run(const struct pack_params *p, const char *src, int64_t count)
{
    if (p->word == WORD_F32)
        return vf32_load_as_upto(p->type, src, count);
    vs32 padded = {0};
    if (count < VLEN * per_word(p->word)) {
        copy_short(&padded, src, count * type_size(p->type));
        src = (const char *)&padded;
    }
    return (vf32)(p->word == WORD_S16 ? (vs32)vs16_load_bytes(TYPE_S8, src) : vs32_load(src));
}

/* Each column is one run of memory. `rows` walks the packed rows in that order. */
static void pack_transposing(const struct pack_params *p, const char *src, struct strip *s,
                             const struct walk *rows, int64_t elements)
{
    struct cursor row = {{0}, 0};
    int64_t size = type_size(p->type), each = per_word(p->word);
    for (int64_t k = 0; k < p->depth; k += VLEN) {
        vf32 square[VLEN];
        for (int i = 0; i < VLEN; i++)
            square[i] = i < s->count ? load_run(p, src + (s->offsets[i] + k * each) * size,
                                                elements - k * each)
                                     : (vf32){0};
        vf32_transpose(square);
        for (int i = 0; i < min64(VLEN, p->depth - k); i++, advance(&row, rows)) {
            vf32_store((f32 *)(s->dst + row.offset * s->dst_stride), square[i]);
            if (word_is_integer(p->word))
                s->sums += add_elements(p->word == WORD_S16 ? WORD_S16 : WORD_S8, (vs32)square[i]);
        }
    }
}

KERNEL(pack, pack_params)
{
    int64_t first = take_digit(&item, ceil_div(p->cols, p->block_cols)) * p->block_cols;
    int64_t padded_cols = ceil_div(p->cols, VLEN) * VLEN, count = 0;
    const char *src = at(ctx, p->src);
    src +=
        strided_offset(item, p->batch_rank, p->batch_dims, p->batch_strides) * type_size(p->type);
    char *matrix = (char *)at(ctx, p->dst) + item * p->matrix_bytes;

    struct strip strips[MAX_PACK_COLS / VLEN];
    for (int64_t col = first; col < min64(first + p->block_cols, p->cols); col += VLEN) {
        struct strip *s = &strips[count++];
        int64_t panel = col - col % p->panel_cols;
        s->count = min64(VLEN, p->cols - col);
        s->contiguous = s->count == VLEN;
        for (int64_t i = 0; i < s->count; i++) {
            s->offsets[i] = strided_offset(col + i, 4, p->n.dims, p->n.strides);
            s->contiguous &= s->offsets[i] == s->offsets[0] + i;
        }
        s->dst = matrix + 4 * (panel * p->depth + col - panel);
        s->dst_stride = 4 * min64(p->panel_cols, padded_cols - panel);
        s->sums = (vs32){0};
    }

    struct walk in_memory;
    int64_t elements = p->k.dims[0] * p->k.dims[1] * p->k.dims[2] * p->k.dims[3];
    /* Words of several elements can be moved whole only if k already lies in order. */
    int whole_words = p->word == WORD_F32 || (p->run == elements && is_in_order(&p->k));
    if (whole_words && !strips[0].contiguous && is_one_run(&p->k, &in_memory))
        for (int64_t i = 0; i < count; i++)
            pack_transposing(p, src, &strips[i], &in_memory, elements);
    else if (p->type == TYPE_F32)
        pack_as(TYPE_F32, WORD_F32, p, src, strips, count);
    else if (p->word == WORD_F32)
        pack_as(p->type, WORD_F32, p, src, strips, count);
    else if (p->word == WORD_BF16)
        pack_as(TYPE_BF16, WORD_BF16, p, src, strips, count);
    else if (p->type != TYPE_S8)
        unknown_type();
    else if (p->word == WORD_S16)
        pack_as(TYPE_S8, WORD_S16, p, src, strips, count);
    else
        pack_as(TYPE_S8, WORD_S8, p, src, strips, count);

    if (word_is_integer(p->word))
        for (int64_t i = 0; i < count; i++)
            vs32_store(matrix + 4 * (padded_cols * p->depth + first + i * VLEN), strips[i].sums);
}
