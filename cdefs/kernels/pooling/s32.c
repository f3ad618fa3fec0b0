/* Pooling of s32, which f32 lanes would round, with a vector across contiguous channels. */
#include "kernels/pooling/pooling.h"

/* Pools `n` channels of the window whose first tap is at `src`. For a maximum, `flip` is all ones
 * to pick the least code instead, and `taps` gets the index of each pick. */
INLINE void pool_vector(const struct pooling_params *p, int is_max, const struct taps t[3],
                        const s32 *src, int64_t n, int32_t flip, wide_f64 *result, vs32 *taps)
{
    const struct window *w = p->windows;
    const int64_t *strides = p->src.strides + 2;
    vs32 best = vs32_splat(INT32_MIN), is_first = vs32_splat(-1);
    wide_f64 sum = {0};
    for (int64_t z = 0; z < t[0].count; z++)
        for (int64_t y = 0; y < t[1].count; y++) {
            const s32 *row = src + z * w[0].dilation * strides[0] + y * w[1].dilation * strides[1];
            for (int64_t x = 0; x < t[2].count; x++) {
                vs32 code =
                    (vs32)vf32_load_upto((const f32 *)row + x * w[2].dilation * strides[2], n);
                if (!is_max) {
                    sum += __builtin_convertvector(code, wide_f64);
                    continue;
                }
                vs32 wins = ((code ^ flip) > best) | is_first;
                best = vs32_select(wins, code ^ flip, best);
                is_first = vs32_splat(0);
                if (p->workspace.at.slot) {
                    int64_t line = (t[0].first + z) * w[1].kernel + t[1].first + y;
                    int32_t tap = (int32_t)(line * w[2].kernel + t[2].first + x);
                    *taps = vs32_select(wins, vs32_splat(tap), *taps);
                }
            }
        }
    *result = is_max ? __builtin_convertvector(best ^ flip, wide_f64) : sum;
}

/* An item is a block of channels of one row of the result. */
KERNEL(pooling_s32, pooling_params)
{
    _Alignas(vf32) float data[POOLING_CHANNELS];
    const int64_t *dims = p->dst.dims;
    int64_t first = take_digit(&item, ceil_div(dims[1], p->block_channels)) * p->block_channels;
    int64_t channels = min64(p->block_channels, dims[1] - first), pixel = item * dims[4];
    float scale = scale_at(ctx, p->src_scale);
    double zero_point = p->src_zero_point.slot ? *(const s32 *)at(ctx, p->src_zero_point) : 0;
    double sign = scale < 0 ? -1 : 1;
    int is_max = p->algorithm == POOLING_MAX;
    int64_t oh = take_digit(&item, dims[3]), od = take_digit(&item, dims[2]);
    struct taps t[3] = {taps_of(p, 0, od), taps_of(p, 1, oh)};
#define OFFSET(tensor, d, h, w)                                                                    \
    (item * (tensor).strides[0] + first + (d) * (tensor).strides[2] + (h) * (tensor).strides[3] +  \
     (w) * (tensor).strides[4])
    for (int64_t ow = 0; ow < dims[4]; ow++) {
        t[2] = taps_of(p, 2, ow);
        const s32 *src =
            (const s32 *)at(ctx, p->src.at) + OFFSET(p->src, t[0].start, t[1].start, t[2].start);
        double count = (double)t[0].count * (double)t[1].count * (double)t[2].count;
        double divisor = (double)t[0].divisor * (double)t[1].divisor * (double)t[2].divisor;
        for (int64_t c = 0; c < channels; c += VLEN) {
            int64_t n = min64(channels - c, VLEN);
            vs32 taps = vs32_splat(0);
            wide_f64 x;
            if (is_max) {
                pool_vector(p, 1, t, src + c, n, scale < 0 ? -1 : 0, &x, &taps);
                x = count ? (x - zero_point) * sign : x - INFINITY;
            } else {
                pool_vector(p, 0, t, src + c, n, 0, &x, &taps);
                x = (x - zero_point * count) / (sign * (divisor ? divisor : 1));
            }
            if (p->is_direct)
                for (int64_t i = 0; i < n; i++)
                    store_scalar(TYPE_S32, at(ctx, p->dst.at), OFFSET(p->dst, od, oh, ow) + c + i,
                                 x[i]);
            else
                vf32_store_upto(data + c, __builtin_convertvector(x, vf32) * fabsf(scale), n);
            for (int64_t i = 0; p->workspace.at.slot && i < n; i++)
                store_scalar(p->workspace.type, at(ctx, p->workspace.at),
                             OFFSET(p->workspace, od, oh, ow) + c + i, taps[i]);
        }
        if (!p->is_direct) {
            memset(data + channels, 0, (size_t)(-channels & (VLEN - 1)) * sizeof *data);
            struct block block = {data, POOLING_CHANNELS, pixel + ow, 1, first, channels};
            epilogue_apply(&p->epilogue, ctx, &block);
        }
    }
}
