/* Turns a source's elements into the words that a tile multiplies. */
#pragma once
#include "include/product.h"
#include "simd.h"

INLINE int64_t per_word(enum word word)
{
    return word == WORD_F32 ? 1 : word == WORD_BF16 || word == WORD_S16 ? 2 : 4;
}

INLINE int word_is_integer(enum word word)
{
    return word != WORD_F32 && word != WORD_BF16;
}

/* What is added to each code of `type` to make it fit the word. */
INLINE int32_t word_shift(enum word word, enum data_type type)
{
    return word == WORD_U8 && type == TYPE_S8 ? 128 : word == WORD_S8 && type == TYPE_U8 ? -128 : 0;
}

/* A word with `code` in every element. Float words take only 0. */
INLINE int32_t word_of(enum word word, int32_t code)
{
    return (int32_t)(word == WORD_S16 ? (uint16_t)code * 0x10001u : (uint8_t)code * 0x1010101u);
}

INLINE int32_t word_code(enum word word, int32_t value)
{
    return word == WORD_S16 ? (int16_t)value : word == WORD_S8 ? (int8_t)value : (uint8_t)value;
}

INLINE void fill_words(void *to, int64_t words, int32_t value)
{
    int64_t i = 0;
    for (; i + VLEN <= words; i += VLEN)
        vs32_store((s32 *)to + i, vs32_splat(value));
    if (i < words)
        vf32_store_first((f32 *)to + i, (vf32)vs32_splat(value), (int)(words - i));
}

/* `runs` runs of `count` elements. Strides count bytes. */
struct runs {
    const char *src;
    char *dst;
    int64_t runs, src_stride, dst_stride, count, element_stride;
};

/* Converts each run. The rest of its last word is taken from `padding`. */
#define gather_words BASE_NAME(gather_words)
void gather_words(enum word word, enum data_type type, const struct runs *r, int32_t padding);

/* The sum of the codes in each integer word. */
INLINE vs32 add_elements(enum word word, vs32 x)
{
    if (word == WORD_S16)
        return vs32_dot_s16((vs32){0}, x, vs32_splat(0x10001));
    vu32 bytes = (vu32)x ^ (word == WORD_S8 ? 0x80808080u : 0);
    vs32 pairs = (vs32)((bytes & 0xff00ff) + (bytes >> 8 & 0xff00ff));
    return vs32_dot_s16(vs32_splat(word == WORD_S8 ? -512 : 0), pairs, vs32_splat(0x10001));
}

/* The sum of the codes in a run of integer words. */
#define sum_words BASE_NAME(sum_words)
uint32_t sum_words(enum word word, const void *data, int64_t words);
