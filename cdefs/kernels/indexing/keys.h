/* Maps elements to integer keys, so that the better of two elements has the larger key. */
#pragma once
#include "include/indexing.h"
#include "integers.h"

/* `flip` is all ones to prefer the smaller. */
struct order {
    int32_t flip, nan_key;
};

INLINE struct order order_of(const struct ranking_params *p)
{
    return (struct order){p->largest ? 0 : -1, p->nan_is_best ? INT32_MAX : INT32_MIN};
}

/* Adding zero first makes the two zeros tie. */
INLINE int64_t key_of(enum data_type type, struct order o, const char *x, int64_t i)
{
    if (type_is_integer(type))
        return load_integer(type, x, i) ^ o.flip;
    float value = (float)load_scalar(type, x, i) + 0.0f;
    int32_t bits = (int32_t)float_bits(value);
    return value != value ? o.nan_key : bits ^ (bits >> 31 & INT32_MAX) ^ o.flip;
}

/* The keys of VLEN elements of any type but s64. */
INLINE vs32 keys_of(enum data_type type, struct order o, const char *x, int64_t i)
{
    if (type_is_integer(type))
        return vs32_load_as(type, x + i * type_size(type), 0) ^ o.flip;
    vf32 value = vf32_load_as(type, x + i * type_size(type)) + 0.0f;
    vs32 bits = (vs32)value;
    return vs32_select(value != value, vs32_splat(o.nan_key),
                       bits ^ (vs32)((vu32)(bits >> 31) >> 1) ^ o.flip);
}

enum { SCREEN = 8 * VLEN };

/* Whether any of SCREEN elements from `i` may be better than element `rival`. It is never wrongly
 * false. */
INLINE int may_beat(enum data_type type, struct order o, const char *x, int64_t i, int64_t rival)
{
    int64_t size = type_size(type);
    if (type_is_integer(type)) {
        enum data_type lanes = type == TYPE_BOOL ? TYPE_U8 : type;
        vu8 bar = lanes_splat(size, load_integer(type, x, rival)), best = bar;
        if (o.flip)
            UNROLLED_FOR (int64_t byte = 0; byte < SCREEN * size; byte += VBYTES)
                best = lanes_min(lanes, best, (vu8)vs32_load(x + i * size + byte));
        else
            UNROLLED_FOR (int64_t byte = 0; byte < SCREEN * size; byte += VBYTES)
                best = lanes_max(lanes, best, (vu8)vs32_load(x + i * size + byte));
        return vs32_any((vs32)best != (vs32)bar);
    }
    vf32 bar = vf32_splat((float)load_scalar(type, x, rival));
    vs32 loses = vs32_splat(-1);
    if (o.flip)
        UNROLLED_FOR (int64_t v = 0; v < SCREEN; v += VLEN)
            loses &= vf32_load_as(type, x + (i + v) * size) >= bar;
    else
        UNROLLED_FOR (int64_t v = 0; v < SCREEN; v += VLEN)
            loses &= vf32_load_as(type, x + (i + v) * size) <= bar;
    return vs32_any(~loses);
}
