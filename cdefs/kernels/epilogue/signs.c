/* The activations that only look at a sign, on the bits of 16-bit floats. */
#include "include/signs.h"
#include "simd.h"

INLINE void change_vector(enum eltwise_algorithm algorithm, const u16 *src, u16 *dst, int64_t bytes,
                          int16_t infinity)
{
    vs16 x = (vs16)vu8_load_upto(src, bytes), size = x & INT16_MAX;
    vs16 is_kept = (x > 0) | (size > infinity);
    x = algorithm == ELTWISE_ABS ? size : algorithm == ELTWISE_NEG ? x ^ INT16_MIN : x & is_kept;
    vu8_store_upto(dst, (vu8)x, bytes);
}

INLINE void change_signs(enum eltwise_algorithm algorithm, const u16 *src, u16 *dst, int64_t count,
                         int16_t infinity)
{
    int64_t whole = count - count % (2 * VLEN);
    _Pragma("GCC unroll 2") for (int64_t i = 0; i < whole; i += 2 * VLEN)
        change_vector(algorithm, src + i, dst + i, VBYTES, infinity);
    if (whole < count)
        change_vector(algorithm, src + whole, dst + whole, 2 * (count - whole), infinity);
}

KERNEL(eltwise_signs, signs_params)
{
    int64_t first = item * p->block, count = min64(p->block, p->count - first);
    const u16 *src = (const u16 *)at(ctx, p->src) + first;
    u16 *dst = (u16 *)at(ctx, p->dst) + first;
    if (p->type != TYPE_BF16 && p->type != TYPE_F16)
        unknown_type();
    int16_t infinity =
        (int16_t)(p->type == TYPE_BF16 ? bf16_from_float(INFINITY) : f16_from_float(INFINITY));
    switch (p->algorithm) {
    case ELTWISE_ABS: change_signs(ELTWISE_ABS, src, dst, count, infinity); break;
    case ELTWISE_NEG: change_signs(ELTWISE_NEG, src, dst, count, infinity); break;
    default: change_signs(ELTWISE_RELU, src, dst, count, infinity);
    }
}
