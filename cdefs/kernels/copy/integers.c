/* Conversions that must not round through f32: between integers, to and from s64, and casts. */
#include "integers.h"
#include "kernels/copy/convert.h"

/* VLEN elements. A float source is f32, and is cast. bool must see every bit of an s64. */
INLINE vs32 load_lanes(enum data_type src, enum data_type dst, int is_cast, const char *from)
{
    if (src == TYPE_F32)
        return vf32_truncate_to_s32(vf32_load((const f32 *)from));
    return vs32_load_as(src, from, is_cast && dst != TYPE_BOOL);
}

INLINE void through_s32(enum data_type src, enum data_type dst, int is_cast, const char *from,
                        char *to, int64_t n)
{
    int64_t src_size = type_size(src), dst_size = type_size(dst), i = 0;
    for (; dst_size == 1 && i + VBYTES <= n; i += VBYTES) {
        vs32 x[4];
        UNROLLED_FOR (int v = 0; v < 4; v++) {
            x[v] = load_lanes(src, dst, is_cast, from + (i + v * VLEN) * src_size);
            x[v] = vs32_fit_byte(dst, x[v], is_cast);
        }
        vs32_store(to + i, (vs32)vu8_narrow(x, dst == TYPE_S8));
    }
    for (; i + VLEN <= n; i += VLEN)
        vs32_store_as(dst, to + i * dst_size, load_lanes(src, dst, is_cast, from + i * src_size),
                      is_cast);
    for (; i < n; i++)
        convert_scalar(src, from + i * src_size, dst, to + i * dst_size, is_cast);
}

INLINE void between_bytes(enum data_type src, enum data_type dst, int is_cast, const char *from,
                          char *to, int64_t n)
{
    int64_t i = 0;
#define CONVERT_EACH(result)                                                                       \
    for (; i + VBYTES <= n; i += VBYTES) {                                                         \
        vu8 x = (vu8)vs32_load(from + i);                                                          \
        vs32_store(to + i, (vs32)(result));                                                        \
    }
    if (src == TYPE_BOOL || dst == TYPE_BOOL)
        CONVERT_EACH(lanes_min(TYPE_U8, x, lanes_splat(1, 1)))
    else if (is_cast || src == dst)
        CONVERT_EACH(x)
    else
        CONVERT_EACH(byte_is_signed(src) ? lanes_max(src, x, (vu8){0})
                                         : lanes_min(src, x, lanes_splat(1, 127)))
    for (; i < n; i++)
        convert_scalar(src, from + i, dst, to + i, is_cast);
}

/* Few instruction sets convert 64-bit lanes, so vectors of small values go through s32. */
INLINE void s64_to_f32(const s64 *from, f32 *to, int64_t n)
{
    int64_t i = 0;
    for (; i + VLEN <= n; i += VLEN) {
        vs32 x = vs32_load_as(TYPE_S64, from + i, 0);
        if (vs32_any((x == INT32_MIN) | (x == INT32_MAX)))
            break;
        vf32_store(to + i, vf32_from_s32(x));
    }
    for (; i < n; i++)
        to[i] = (float)from[i];
}

INLINE void f32_to_s64(const f32 *from, s64 *to, int is_cast, int64_t n)
{
    int64_t i = 0;
    for (; i + VLEN <= n; i += VLEN) {
        vf32 x = vf32_load(from + i);
        vs32 whole = vf32_truncate_to_s32(is_cast ? x : vf32_round(x));
        if (vs32_any(whole == INT32_MIN))
            break;
        vs32_store_as(TYPE_S64, to + i, whole, 0);
    }
    for (; i < n; i++)
        to[i] = is_cast ? truncate_for(TYPE_S64, from[i]) : saturate(TYPE_S64, from[i]);
}

INLINE void convert_pair(enum data_type src, enum data_type dst, int is_cast, const char *from,
                         char *to, int64_t n)
{
    if (type_size(src) == 1 && type_size(dst) == 1)
        between_bytes(src, dst, is_cast, from, to, n);
    else if (src == dst)
        memmove(to, from, (size_t)(n * type_size(src)));
    else if (src == TYPE_F32 && dst == TYPE_S64)
        f32_to_s64((const f32 *)from, (s64 *)to, is_cast, n);
    else if (src == TYPE_F32 || type_size(dst) > type_size(src) || is_cast)
        through_s32(src, dst, 1, from, to, n);
    else
        through_s32(src, dst, 0, from, to, n);
}

INLINE void convert_from(enum data_type src, enum data_type dst, int is_cast, const char *from,
                         char *to, int64_t n)
{
#define TO(type) convert_pair(src, type, is_cast, from, to, n)
    FOR_INTEGER_TYPE(dst, TO)
}

void convert_integers(enum data_type src, enum data_type dst, int is_cast, const void *from,
                      void *to, int64_t n)
{
#define FROM(type) convert_from(type, dst, is_cast, from, to, n)
    if (src == TYPE_S64 && dst == TYPE_F32)
        s64_to_f32(from, to, n);
    else
        SWITCH_TYPE(src, INTEGER_CASES(FROM) TYPE_CASE(TYPE_F32, FROM))
}
