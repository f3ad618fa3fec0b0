#include "kernels/product/words.h"
#include "bytes.h"

INLINE vs32 load_words(enum word word, enum data_type type, const char *src)
{
    if (word == WORD_F32)
        return (vs32)vf32_load_as(type, src);
    if (word == WORD_S16)
        return (vs32)vs16_load_bytes(type, src);
    return vs32_load(src) ^ (word_shift(word, type) ? (int32_t)0x80808080 : 0);
}

INLINE void move_element(enum word word, enum data_type type, char *dst, int64_t i, const char *src)
{
    if (word == WORD_F32)
        ((f32 *)dst)[i] = type == TYPE_F32 ? *(const f32 *)src : (float)load_scalar(type, src, 0);
    else if (word == WORD_BF16)
        ((u16 *)dst)[i] = *(const u16 *)src;
    else if (word == WORD_S16)
        ((s16 *)dst)[i] = (int16_t)load_integer(type, src, 0);
    else
        ((u8 *)dst)[i] = (u8)(*(const u8 *)src + word_shift(word, type));
}

/* Runs of neighbouring codes, whose words do not fill a vector. */
INLINE void gather_short(enum word word, enum data_type type, struct runs r, int32_t padding)
{
    int64_t each = per_word(word), last = r.count / each;
    vs32 lane = vs32_iota();
    vs32 spare = (lane == (int32_t)last) & (int32_t)(UINT32_MAX << r.count % each * 32 / each);
    for (; r.runs > 0; r.runs--, r.src += r.src_stride, r.dst += r.dst_stride) {
        vu8 codes = vu8_load_some(r.src, r.count);
        vs32 words =
            vs32_select(spare, vs32_splat(padding), load_words(word, type, (char *)&codes));
        vf32_store_upto((f32 *)r.dst, (vf32)words, ceil_div(r.count, each));
    }
}

INLINE void gather_as(enum word word, enum data_type type, struct runs r, int32_t padding)
{
    int64_t each = per_word(word), size = type_size(type), whole = r.count / each;
    if (word_is_integer(word) && r.element_stride == 1 && r.count > 4 && whole < VLEN) {
        gather_short(word, type, r, padding);
        return;
    }
    if (word == WORD_F32 && r.count <= 4 && r.element_stride != size) { /* a few planes */
        for (int64_t i = 0; i < r.count; i++, r.src += r.element_stride)
            _Pragma("GCC unroll 4") for (int64_t k = 0; k < r.runs; k++)
                move_element(word, type, r.dst + k * r.dst_stride, i, r.src + k * r.src_stride);
        return;
    }
    int64_t vectored = r.element_stride == size && whole >= VLEN ? whole : 0;
    for (; r.runs > 0; r.runs--, r.src += r.src_stride, r.dst += r.dst_stride) {
        if (vectored) {
            /* The last vector overlaps the one before. */
            for (int64_t i = 0; i + VLEN < whole; i += VLEN)
                vs32_store(r.dst + 4 * i, load_words(word, type, r.src + i * each * size));
            int64_t last = whole - VLEN;
            vs32_store(r.dst + 4 * last, load_words(word, type, r.src + last * each * size));
        }
        if (r.count % each)
            ((s32 *)r.dst)[whole] = padding;
        for (int64_t i = vectored * each; i < r.count; i++)
            move_element(word, type, r.dst, i, r.src + i * r.element_stride);
    }
}

void gather_words(enum word word, enum data_type type, const struct runs *r, int32_t padding)
{
#define CASE(WORD, TYPE)                                                                           \
    case WORD *TYPE_COUNT + TYPE: gather_as(WORD, TYPE, *r, padding); break
    switch ((int)word * TYPE_COUNT + (int)type) {
        CASE(WORD_F32, TYPE_F32);
        CASE(WORD_F32, TYPE_BF16);
        CASE(WORD_F32, TYPE_F16);
        CASE(WORD_BF16, TYPE_BF16);
        CASE(WORD_S16, TYPE_U8);
        CASE(WORD_S16, TYPE_S8);
        CASE(WORD_U8, TYPE_U8);
        CASE(WORD_U8, TYPE_S8);
        CASE(WORD_S8, TYPE_U8);
        CASE(WORD_S8, TYPE_S8);
    default: unknown_type();
    }
}

uint32_t sum_words(enum word word, const void *data, int64_t words)
{
    vs32 sums = {0};
    for (int64_t i = 0; i < words; i += VLEN)
        sums += add_elements(word, (vs32)vf32_load_upto((const f32 *)data + i, words - i));
    uint32_t total = 0;
    for (int i = 0; i < VLEN; i++)
        total += (uint32_t)sums[i];
    return total;
}

static void fill_bytes(char *to, int64_t bytes, int32_t padding)
{
    fill_words(to, bytes / 4, padding);
    for (int64_t i = bytes - bytes % 4; i < bytes; i++)
        to[i] = ((const char *)&padding)[i % 4];
}

/* Pixels of bytes that follow each other on both sides. Nothing past them is written. */
static void gather_tightly(enum word word, enum data_type type, struct runs r)
{
    int64_t elements = r.runs * r.count;
    r.runs = r.element_stride = 1;
    r.count = elements - elements % per_word(word);
    gather_words(word, type, &r, 0);
    for (int64_t i = r.count; i < elements; i++)
        move_element(word, type, r.dst, i, r.src + i);
}

/* Pixels [low, high) of a line of the copy, which all lie inside the source. */
INLINE void pack_pixels(const struct pack_source_params *p, const char *from, char *line,
                        int64_t low, int64_t high, int32_t padding)
{
    const struct image *src = &p->src;
    int64_t pixel_bytes = p->pixel_bytes;
    const int64_t *strides = src->strides;
    struct runs r = {from + (low - src->windows[2].before) * strides[4],
                     line + low * pixel_bytes,
                     high - low,
                     strides[4],
                     pixel_bytes,
                     src->channels,
                     strides[1]};
    if (pixel_bytes % 4) {
        gather_tightly(p->word, src->type, r);
        return;
    }
    int64_t groups = p->groups;
    if (src->channels % per_word(p->word) == 0) {
        r.count *= groups;
        groups = 1;
        if (r.src_stride == r.count * r.element_stride && pixel_bytes == 4 * p->groups * p->depth) {
            r.count *= r.runs;
            r.runs = 1;
        }
    }
    for (; groups > 0; groups--, r.src += src->channels * strides[1], r.dst += 4 * p->depth)
        gather_words(p->word, src->type, &r, padding);
}

/* An item is part of a line, or as many lines of one plane as an eighth of `block_pixels` holds. */
KERNEL(pack_source, pack_source_params)
{
    const struct image *src = &p->src;
    const struct window *d = &src->windows[0], *h = &src->windows[1], *w = &src->windows[2];
    const s32 *zero_point = at(ctx, p->zero_point);
    uint32_t code =
        (uint32_t)word_shift(p->word, src->type) + (zero_point ? (uint32_t)*zero_point : 0);
    int32_t padding = word_of(p->word, (int32_t)code);

    int64_t band = max64(1, p->block_pixels / 8 / w->output), pixel_bytes = p->pixel_bytes;
    int64_t first = take_digit(&item, ceil_div(w->output, p->block_pixels)) * p->block_pixels;
    int64_t top = take_digit(&item, ceil_div(h->output, band)) * band;
    int64_t end = min64(first + p->block_pixels, w->output), lines = min64(band, h->output - top);
    int64_t line_bytes = w->output * pixel_bytes;
    char *line = (char *)at(ctx, p->dst) + (item * h->output + top) * line_bytes;
    int64_t z = take_digit(&item, d->output) - d->before;
    int64_t low = max64(first, w->before), high = min64(end, w->before + w->input);
    /* Short lines are filled all at once. */
    if (lines > 1)
        fill_bytes(line, lines * line_bytes, padding);
    for (int64_t y = top - h->before; y < top + lines - h->before; y++, line += line_bytes) {
        int is_inside = y >= 0 && y < h->input && z >= 0 && z < d->input && low < high;
        if (lines == 1) {
            fill_bytes(line + first * pixel_bytes, ((is_inside ? low : end) - first) * pixel_bytes,
                       padding);
            if (is_inside)
                fill_bytes(line + high * pixel_bytes, (end - high) * pixel_bytes, padding);
        }
        if (is_inside)
            pack_pixels(p,
                        (const char *)at(ctx, src->at) + item * src->strides[0] +
                            z * src->strides[2] + y * src->strides[3],
                        line, low, high, padding);
    }
}

KERNEL(check_zero_point, zero_point_params)
{
    int32_t code = *(const s32 *)at(ctx, p->zero_point);
    if (code < p->low || code > p->high)
        *ctx->fault = (struct fault){1, code, 0};
}
