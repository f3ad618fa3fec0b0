/* Pooling from 8 bits to 8 bits in byte lanes, across contiguous channels. A window has at most
 * POOLING_TAPS taps, so its sums fit in 16 bits. Signed codes are moved up by 128. */
#include "kernels/pooling/runs.h"

/* `flip` makes codes unsigned, and reverses their order under a negative scale. */
struct byte_coding {
    vu8 flip;
    float zero_point, scale, dst_scale, dst_zero_point, dst_low;
    int rescales;
};

/* Sums or maxima of unsigned codes, one to a lane, as unsigned codes of dst. */
INLINE vu32 finish(int is_max, vu32 lanes, const struct run *run, const struct byte_coding *k)
{
    vf32 x = vf32_from_s32((vs32)lanes);
    if (is_max)
        x = run->count ? x - k->zero_point : vf32_splat(-INFINITY);
    else
        x = (x - k->zero_point * (float)run->count) / run->divisor;
    x = vf32_nan_to_zero(x * k->scale / k->dst_scale) + k->dst_zero_point;
    x = vf32_clamp(x, vf32_splat(k->dst_low), vf32_splat(k->dst_low + 255));
    return (vu32)vf32_round_to_s32(x) & 0xff;
}

NOINLINE vu8 rescale(int is_max, vu32 even, vu32 odd, const struct run *run,
                     const struct byte_coding *k)
{
    return (vu8)(finish(is_max, even & 0xffff, run, k) | finish(is_max, odd & 0xffff, run, k) << 8 |
                 finish(is_max, even >> 16, run, k) << 16 |
                 finish(is_max, odd >> 16, run, k) << 24);
}

/* Division with ties to even, for sums of bytes. `inverse` is 2^16 / n, rounded down, so the first
 * quotient is right or one too small. */
struct divider {
    vu16 n, inverse, padding;
};

INLINE vu16 divide(vu16 sum, const struct divider *d)
{
    sum += d->padding;
    vu16 quotient = vu16_multiply_high(sum, d->inverse), rest = sum - quotient * d->n;
    /* With a quotient that is too small, the rest is below 1.5 n unless n is above 128. */
    return quotient - (vu16)((vs16)(rest + rest + (quotient & 1)) > (vs16)d->n);
}

enum { MAX_DIVIDER = 128 };

INLINE void reduce_vectors(int is_max, int vectors, int64_t readable, int64_t n,
                           const struct run *run, const char *src, char *dst,
                           const struct byte_coding *k, const struct divider *divider)
{
    vu8 largest[4], flip = k->flip;
    vu16 both[4], odd[4];
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        largest[v] = (vu8){0}, both[v] = odd[v] = (vu16){0};
    for (int64_t t = 0; t < run->count; t++) {
        const char *from = src + run->offsets[t];
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            vu8 x = vu8_load_upto(from + v * VBYTES, readable) ^ flip;
            largest[v] = vu8_max(largest[v], x);
            both[v] += (vu16)x;
            odd[v] += (vu16)x >> 8;
        }
    }
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        vu16 high = is_max ? (vu16)largest[v] >> 8 : odd[v];
        vu16 low = is_max ? (vu16)largest[v] & 0xff : both[v] - (odd[v] << 8);
        vu8 result;
        if (!divider)
            result = rescale(is_max, (vu32)low, (vu32)high, run, k);
        else if (is_max)
            result = largest[v] ^ flip;
        else
            result = (vu8)(divide(low, divider) | divide(high, divider) << 8) ^ flip;
        vu8_store_upto(dst + v * VBYTES, result, n);
    }
}

INLINE void reduce_run(int is_max, const struct run *run, const char *src_end, char *dst,
                       int64_t dst_step, const struct byte_coding *k, const struct divider *divider)
{
    int64_t channels = run->channels;
    for (int64_t i = 0; i < run->pixels; i++) {
        const char *src = run->src + i * run->step;
        char *to = dst + i * dst_step;
        int64_t c = 0;
        for (; c + 4 * VBYTES <= channels; c += 4 * VBYTES)
            reduce_vectors(is_max, 4, VBYTES, VBYTES, run, src + c, to + c, k, divider);
        if (c + 2 * VBYTES <= channels) {
            reduce_vectors(is_max, 2, VBYTES, VBYTES, run, src + c, to + c, k, divider);
            c += 2 * VBYTES;
        }
        for (; c < channels; c += VBYTES) {
            c = channels >= VBYTES ? min64(c, channels - VBYTES) : c;
            if (channels >= VBYTES || src_end - src - run->furthest >= VBYTES)
                reduce_vectors(is_max, 1, VBYTES, channels, run, src + c, to + c, k, divider);
            else
                reduce_vectors(is_max, 1, channels, channels, run, src, to, k, divider);
        }
    }
}

INLINE struct byte_coding byte_coding_of(const struct pooling_params *p, const struct context *ctx)
{
    int is_signed = byte_is_signed(p->src.type);
    struct byte_coding k = {.zero_point = zero_point_at(ctx, p->src_zero_point),
                            .scale = scale_at(ctx, p->src_scale),
                            .dst_scale = scale_at(ctx, p->dst_scale),
                            .dst_zero_point = zero_point_at(ctx, p->dst_zero_point),
                            .dst_low = byte_is_signed(p->dst.type) ? -128 : 0};
    k.rescales = p->src.type != p->dst.type || k.zero_point != k.dst_zero_point ||
                 k.scale != k.dst_scale || !(k.scale >= 0x1p-100f && k.scale <= 0x1p100f) ||
                 (p->algorithm == POOLING_MAX ? fabsf(k.zero_point) > 255
                                              : k.zero_point != 0 || k.scale != 1);
    k.flip += (u8)((is_signed ? 0x80 : 0) ^ (k.scale < 0 ? 0xff : 0));
    k.zero_point += is_signed ? 128 : 0;
    k.zero_point = k.scale < 0 ? 255 - k.zero_point : k.zero_point;
    k.scale = fabsf(k.scale);
    return k;
}

NOINLINE void pool_run(int is_max, const struct run *run, const char *src_end, char *dst,
                       int64_t dst_step, const struct byte_coding *k)
{
    int n = (int)run->divisor;
    struct divider divider = {0};
    if (k->rescales || (!is_max && n > MAX_DIVIDER)) {
        reduce_run(is_max, run, src_end, dst, dst_step, k, 0);
    } else if (is_max) {
        reduce_run(1, run, src_end, dst, dst_step, k, &divider);
    } else {
        divider.n += (uint16_t)n;
        divider.inverse += (uint16_t)min64(65536 / n, 65535);
        divider.padding += (uint16_t)(k->flip[0] * (n - run->count));
        reduce_run(0, run, src_end, dst, dst_step, k, &divider);
    }
}

KERNEL(pooling_bytes, pooling_params)
{
    struct pooled_row r = first_row(p, ctx, item);
    struct byte_coding k = byte_coding_of(p, ctx);
    const char *src_end = (const char *)at(ctx, p->src.at) + p->src_reach;
    struct runs runs;
    forget_lists(&runs);
    do {
        for (int64_t col = r.col; col < r.col_end;) {
            const struct run *run = start_run(p, &r, col, &runs);
            pool_run(p->algorithm == POOLING_MAX, run, src_end, output_at(ctx, &p->dst, &r, col),
                     p->dst.strides[4], &k);
            col += run->pixels;
        }
    } while (next_row(p, ctx, &r));
}
