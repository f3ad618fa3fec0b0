/* Makes narrow panels from plain weights. */
#include "kernels/matmul/narrow.h"

/* Up to NARROW_COLS plain columns. Strides count bytes. */
struct columns {
    const char *src;
    int64_t count, k_stride, n_stride;
};

static void pack_floats(struct columns c, int64_t depth, u16 *to)
{
    for (int64_t k = 0; k < depth; k++, to += NARROW_COLS, c.src += c.k_stride)
        if (c.n_stride == 2 && c.count == NARROW_COLS)
            memcpy(to, c.src, 2 * NARROW_COLS);
        else
            for (int64_t i = 0; i < NARROW_COLS; i++)
                to[i] = i < c.count ? *(const u16 *)(c.src + i * c.n_stride) : 0;
}

/* Up to four consecutive k of each column, as the bytes of a word. */
INLINE void load_bytes(struct columns c, int64_t k, int64_t count, u32 words[NARROW_COLS])
{
    const char *src = c.src + k * c.k_stride;
    memset(words, 0, WORD_LINE);
    if (c.k_stride == 1 && count >= 4) {
        for (int64_t i = 0; i < c.count; i++)
            words[i] = *(const u32 *)(src + i * c.n_stride);
        return;
    }
    for (int b = 0; b < min64(count, 4); b++, src += c.k_stride)
        if (c.n_stride == 1 && c.count == NARROW_COLS)
            UNROLLED_FOR (int i = 0; i < NARROW_COLS; i += VLEN)
                vs32_store(words + i, vs32_load(words + i) |
                                          (vs32)((vu32)vs32_load_u8((const u8 *)src + i) << 8 * b));
        else
            for (int64_t i = 0; i < c.count; i++)
                words[i] |= (uint32_t)(u8)src[i * c.n_stride] << 8 * b;
}

/* The offset is the top bit of a code, so adding it flips that bit. */
static void pack_codes(const struct narrow *n, struct columns c, char *to)
{
    const int nibbles = n->kind == NARROW_NIBBLES, each = codes_per_word(n->kind);
    const uint32_t flip = (uint32_t)n->offset * (nibbles ? 0x11111111 : 0x01010101);
    const char *last = to + n->panel_bytes;
    for (int64_t start = 0; to < last; start += n->group) {
        int64_t end = min64(start + n->group, n->depth);
        for (int64_t k = start; k < start + n->run && to < last; k += each, to += WORD_LINE) {
            uint32_t low[NARROW_COLS], high[NARROW_COLS];
            load_bytes(c, min64(k, end - 1), end - k, low);
            if (nibbles)
                load_bytes(c, min64(k + 4, end - 1), end - k - 4, high);
            UNROLLED_FOR (int i = 0; i < NARROW_COLS; i += VLEN) {
                vu32 words = (vu32)vs32_load(low + i);
                if (nibbles)
                    words = (words & 0x0f0f0f0f) | ((vu32)vs32_load(high + i) & 0x0f0f0f0f) << 4;
                vs32_store(to + 4 * i, (vs32)(words ^ flip));
            }
        }
    }
}

KERNEL(pack_narrow, pack_narrow_params)
{
    char *to = (char *)at(ctx, p->dst) + item * p->narrow.panel_bytes;
    int64_t col = take_digit(&item, ceil_div(p->narrow.cols, NARROW_COLS)) * NARROW_COLS;
    struct columns c = {
        (const char *)at(ctx, p->src.at) + col * p->src.col_stride +
            strided_offset(item, p->batch_rank, p->batch_dims, p->src.batch_strides),
        min64(NARROW_COLS, p->narrow.cols - col), p->src.row_stride, p->src.col_stride};
    if (has_codes(p->narrow.kind))
        pack_codes(&p->narrow, c, to);
    else
        pack_floats(c, p->narrow.depth, (u16 *)to);
}
