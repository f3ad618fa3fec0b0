/* Pooling's backward pass in f32. An item owns one row of diff_src, over some channels, and adds
 * every gradient that reaches it in a fixed order. */
#include "kernels/pooling/pooling.h"

/* One row of diff_dst and of the workspace, and the row of diff_src that it reaches. */
struct rows {
    f32 *to;
    const f32 *from;
    const char *taps;
    int64_t channels, first_tap;
    float divisor;
};

/* One output and its window in a row of diff_src: `count` taps from `first_tap`, `step` apart. */
struct pixel {
    f32 *to;
    const f32 *from;
    const char *taps;
    int64_t count, step;
    int32_t first_tap;
    float divisor;
};

/* `vectors` whole vectors from channel `c` on, or one vector with `n` lanes in use. */
INLINE void spread_vectors(enum data_type tap_type, int vectors, int64_t n, struct pixel x,
                           int64_t c)
{
    vf32 gradient[4];
    vs32 tap[4];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        int64_t lane = c + v * VLEN;
        gradient[v] = vf32_load_upto(x.from + lane, n);
        if (tap_type == TYPE_U8)
            tap[v] = vf32_round_to_s32(vf32_load_as_upto(TYPE_U8, x.taps + lane, n));
        else if (tap_type == TYPE_S32)
            tap[v] = (vs32)vf32_load_upto((const f32 *)x.taps + lane, n);
        else
            gradient[v] /= x.divisor;
    }
    for (int64_t k = 0; k < x.count; k++)
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            f32 *to = x.to + k * x.step + c + v * VLEN;
            vf32 share = gradient[v];
            if (tap_type)
                share = (vf32)((vs32)share & (tap[v] == x.first_tap + (int32_t)k));
            vf32_store_upto(to, vf32_load_upto(to, n) + share, n);
        }
}

INLINE void spread_across_channels(enum data_type tap_type, const struct pooling_params *p,
                                   struct rows r)
{
    const struct window *w = &p->windows[2];
    for (int64_t ow = 0; ow < w->output; ow++) {
        struct taps width = taps_of(p, 2, ow);
        struct pixel x = {r.to + width.start * p->src.strides[4],
                          r.from + ow * p->dst.strides[4],
                          tap_type ? r.taps + ow * p->workspace.strides[4] * type_size(tap_type)
                                   : 0,
                          width.count,
                          width.count > 1 ? w->dilation * p->src.strides[4] : 0,
                          (int32_t)(r.first_tap + width.first),
                          r.divisor * (float)width.divisor};
        int64_t c = 0;
        for (; c + 4 * VLEN <= r.channels; c += 4 * VLEN)
            spread_vectors(tap_type, 4, VLEN, x, c);
        for (; c < r.channels; c += VLEN)
            spread_vectors(tap_type, 1, r.channels - c, x, c);
    }
}

KERNEL(pooling_backward, pooling_params)
{
    const struct window *w = p->windows;
    const int64_t *dims = p->src.dims, *to = p->src.strides, *from = p->dst.strides;
    const int64_t *taps = p->workspace.strides;
    int64_t c = take_digit(&item, ceil_div(dims[1], p->block_channels)) * p->block_channels;
    int64_t y = take_digit(&item, dims[3]), z = take_digit(&item, dims[2]), n = item;
    struct rows r = {.to = (f32 *)at(ctx, p->src.at) + n * to[0] + c + z * to[2] + y * to[3],
                     .channels = min64(p->block_channels, dims[1] - c)};
    if (to[4] == r.channels)
        memset(r.to, 0, (size_t)(dims[4] * r.channels) * sizeof(float));
    else
        for (int64_t x = 0; x < dims[4]; x++)
            memset(r.to + x * to[4], 0, (size_t)r.channels * sizeof(float));

    struct outputs deep = outputs_over(p, 0, z, z), high = outputs_over(p, 1, y, y);
    for (int64_t od = deep.first; od < deep.end; od++)
        for (int64_t oh = high.first; oh < high.end; oh++) {
            int64_t kd = tap_onto(p, 0, od, z), kh = tap_onto(p, 1, oh, y);
            if (kd < 0 || kh < 0)
                continue;
            r.from =
                (const f32 *)at(ctx, p->dst.at) + n * from[0] + c + od * from[2] + oh * from[3];
            if (p->algorithm != POOLING_MAX) {
                r.divisor = (float)taps_of(p, 0, od).divisor * (float)taps_of(p, 1, oh).divisor;
                spread_across_channels(TYPE_NONE, p, r);
                continue;
            }
            r.first_tap = (kd * w[1].kernel + kh) * w[2].kernel;
            r.taps = (const char *)at(ctx, p->workspace.at) +
                     (n * taps[0] + c + od * taps[2] + oh * taps[3]) * type_size(p->workspace.type);
            if (p->workspace.type == TYPE_U8)
                spread_across_channels(TYPE_U8, p, r);
            else if (p->workspace.type == TYPE_S32)
                spread_across_channels(TYPE_S32, p, r);
            else
                unknown_type();
        }
}
