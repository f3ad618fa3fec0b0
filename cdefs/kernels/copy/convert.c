#include "kernels/copy/convert.h"
#include "kernels/copy/items.h"

struct rows {
    char *const *from, *const *to;
    int64_t count, n;
};

/* Rows of at least `size` bytes and at most twice that, as two moves that may overlap. */
INLINE void copy_ends(int64_t size, struct rows r)
{
    for (int64_t i = 0; i < r.count; i++) {
        const char *from = r.from[i];
        char *to = r.to[i];
        memcpy(to, from, (size_t)size);
        memcpy(to + r.n - size, from + r.n - size, (size_t)size);
    }
}

static void copy_bytes(struct rows r)
{
    UNROLLED_FOR (int64_t size = 1; size <= 16; size *= 2)
        if (r.n < 2 * size) {
            copy_ends(size, r);
            return;
        }
    if (r.n < VBYTES) {
        copy_ends(32, r);
        return;
    }
    for (int64_t i = 0; i < r.count; i++)
        copy_run(r.to[i], r.from[i], r.n);
}

/* NaN stays NaN in a float type. With no `dst_zero_point`, -0 stays -0. */
struct affine {
    float src_zero_point, src_scale, dst_scale, dst_zero_point;
    int32_t keeps_nan;
};

INLINE vf32 apply(int is_affine, struct affine k, vf32 x)
{
    if (!is_affine)
        return x;
    x = (x - k.src_zero_point) * k.src_scale;
    if (k.dst_scale != 1)
        x /= k.dst_scale;
    return (vf32)((vs32)x & ((x == x) | k.keeps_nan)) + k.dst_zero_point;
}

/* 4 * VLEN elements to one vector of bytes. */
INLINE void quantize_vector(enum data_type dst, int is_affine, struct affine k, const f32 *from,
                            char *to)
{
    vf32 low = vf32_splat(dst == TYPE_S8 ? -128 : 0);
    vs32 codes[4];
    UNROLLED_FOR (int v = 0; v < 4; v++) {
        vf32 x = apply(is_affine, k, vf32_load(from + v * VLEN));
        codes[v] = dst == TYPE_BOOL
                       ? (x != 0) & 1
                       : vf32_round_to_s32(vf32_clamp(vf32_nan_to_zero(x), low, low + 255));
    }
    vs32_store(to, (vs32)vu8_narrow(codes, dst == TYPE_S8));
}

INLINE void convert_as(enum data_type src, enum data_type dst, int is_affine, struct affine k,
                       struct rows r)
{
    int64_t src_size = type_size(src), dst_size = type_size(dst);
    for (int64_t i = 0; i < r.count; i++) {
        const char *from = r.from[i];
        char *to = r.to[i];
        if (r.n < VLEN) {
            vf32_store_as_upto(dst, to, apply(is_affine, k, vf32_load_as_upto(src, from, r.n)),
                               r.n);
            continue;
        }
        int64_t x = 0;
        if (dst_size == 1)
            for (; x + VBYTES <= r.n; x += VBYTES)
                quantize_vector(dst, is_affine, k, (const f32 *)from + x, to + x);
        for (; x < r.n; x += VLEN) {
            int64_t y = min64(x, r.n - VLEN);
            vf32_store_as(dst, to + y * dst_size,
                          apply(is_affine, k, vf32_load_as(src, from + y * src_size)));
        }
    }
}

/* One of the types is f32, and neither is s64. `k` may be null. */
NOINLINE void convert(enum data_type src, enum data_type dst, const struct affine *k, struct rows r)
{
#define FOR_NARROW_TYPE(type, call)                                                                \
    SWITCH_TYPE(type, FLOAT_CASES(call) BYTE_CASES(call) TYPE_CASE(TYPE_S32, call)                 \
                          TYPE_CASE(TYPE_BOOL, call))
#define CONVERT(src, dst)                                                                          \
    if (k)                                                                                         \
        convert_as(src, dst, 1, *k, r);                                                            \
    else                                                                                           \
        convert_as(src, dst, 0, (struct affine){0}, r)
#define FROM_F32(type) CONVERT(TYPE_F32, type)
#define TO_F32(type)                                                                               \
    if (type != TYPE_F32) {                                                                        \
        CONVERT(type, TYPE_F32);                                                                   \
    }
    if (src == TYPE_F32) {
        FOR_NARROW_TYPE(dst, FROM_F32);
    } else {
        FOR_NARROW_TYPE(src, TO_F32);
    }
}

/* Whether convert_integers must do it. One of the types is f32. */
INLINE int needs_integers(enum data_type src, enum data_type dst, int is_cast)
{
    return src == TYPE_S64 || dst == TYPE_S64 ||
           (is_cast && type_is_integer(dst) && dst != TYPE_BOOL);
}

enum { PIECE = 512 };

/* A piece of a row goes to f32, takes any arithmetic there, and goes on. */
static void through_f32(const struct conversion *c, const struct affine *k, char *from, char *to,
                        int64_t n)
{
    _Alignas(vf32) char buffer[4 * PIECE];
    char *floats = buffer;
    enum data_type src = c->src_type;
    if (src == TYPE_S64) {
        convert_integers(src, TYPE_F32, 0, from, floats, n);
        src = TYPE_F32, from = floats;
    }
    if (from == floats && k) { /* in place, so no vector may overlap the one before */
        for (int64_t i = 0; i < n; i += VLEN)
            vf32_store_upto((f32 *)floats + i,
                            apply(1, *k, vf32_load_upto((f32 *)floats + i, n - i)), n - i);
    } else if (from != floats) {
        convert(src, TYPE_F32, k, (struct rows){&from, &floats, 1, n});
    }
    if (needs_integers(TYPE_F32, c->dst_type, c->is_cast))
        convert_integers(TYPE_F32, c->dst_type, c->is_cast, floats, to, n);
    else
        convert(TYPE_F32, c->dst_type, 0, (struct rows){&floats, &to, 1, n});
}

void move_rows(const struct conversion *c, const struct context *ctx, char *const *from,
               char *const *to, int64_t rows, int64_t n)
{
    if (!converts(c)) {
        copy_bytes((struct rows){from, to, rows, n * type_size(c->src_type)});
        return;
    }
    int shifts = c->dst_zero_point.slot != SLOT_NONE;
    struct affine affine = {zero_point_at(ctx, c->src_zero_point), scale_at(ctx, c->src_scale),
                            scale_at(ctx, c->dst_scale),
                            shifts ? zero_point_at(ctx, c->dst_zero_point) : -0.0f,
                            -!(shifts && type_is_integer(c->dst_type))};
    const struct affine *k = has_arithmetic(c) ? &affine : 0;
    enum data_type src = c->src_type, dst = c->dst_type;
    int has_f32 = src == TYPE_F32 || dst == TYPE_F32;
    if (has_f32 && !needs_integers(src, dst, c->is_cast))
        convert(src, dst, k, (struct rows){from, to, rows, n});
    else if (!k && (has_f32 || (type_is_integer(src) && type_is_integer(dst))))
        for (int64_t i = 0; i < rows; i++)
            convert_integers(src, dst, c->is_cast, from[i], to[i], n);
    else
        for (int64_t i = 0; i < rows; i++)
            for (int64_t x = 0; x < n; x += PIECE)
                through_f32(c, k, from[i] + x * type_size(src), to[i] + x * type_size(dst),
                            min64(PIECE, n - x));
}
