/* Pooling's backward pass on row-major f32 tensors. An item owns a band of rows of diff_src, in
 * some planes, and adds every gradient that reaches it in a fixed order. */
#include "kernels/pooling/pooling.h"

/* `rows` rows of one plane of diff_src, from row `y` on. */
struct band {
    f32 *to;
    int64_t y, rows;
};

/* Gradients whose places are known. A load may have to wait until each earlier store has its
 * address, so the places are all found, and eight at a time loaded, before any is added to. */
enum { ROUTES = 256 };
struct routes {
    uint32_t offsets[ROUTES];
    float shares[ROUTES];
};

INLINE void add_routes(f32 *to, const struct routes *r, int64_t count)
{
    int64_t done = 0;
    for (; done + 8 <= count; done += 8) {
        uintptr_t offsets[8];
        UNROLLED_FOR (int i = 0; i < 8; i++)
            offsets[i] = r->offsets[done + i];
        UNROLLED_FOR (int i = 0; i < 8; i++)
            to[offsets[i]] += r->shares[done + i];
    }
    for (; done < count; done++)
        to[r->offsets[done]] += r->shares[done];
}

/* Sends the gradients of some output rows to their maxima, where those lie in the band. `first_tap`
 * is the first at the band's depth. The workspace may hold anything. */
INLINE void route_maxima(enum data_type tap_type, const struct pooling_params *p, struct band b,
                         struct outputs high, int64_t first_tap, const f32 *gradients,
                         const char *taps)
{
    const struct window h = p->windows[1], w = p->windows[2];
    const uint32_t rows = (uint32_t)max64(min64(b.rows, input_end(&h) - b.y), 0);
    const uint32_t cols = (uint32_t)max64(input_end(&w), 0);
    const int32_t outputs = (int32_t)w.output;
    const float kernel = (float)w.kernel, count = (float)(h.kernel * w.kernel);
    vs32 oh = {0}, ow = vs32_iota();
    if (outputs < VLEN) {
        oh = vf32_round_to_s32((vf32_from_s32(ow) + 0.5f) / (float)outputs - 0.5f);
        ow -= oh * outputs;
    }
    oh += (int32_t)high.first;
    struct routes routes;
    int64_t found = 0;
    for (int64_t left = (high.end - high.first) * w.output; left > 0;
         left -= VLEN, gradients += VLEN, taps += VLEN * type_size(tap_type)) {
        vf32 tap = vf32_load_as_upto(tap_type, taps, left) - (float)first_tap;
        vf32 line = vf32_round((tap + 0.5f) * (1 / kernel) - 0.5f);
        vu32 y = (vu32)oh * (uint32_t)h.stride - (uint32_t)(h.before + b.y) +
                 (vu32)vf32_round_to_s32(line) * (uint32_t)h.dilation;
        vu32 x = (vu32)ow * (uint32_t)w.stride - (uint32_t)w.before +
                 (vu32)vf32_round_to_s32(tap - line * kernel) * (uint32_t)w.dilation;
        vs32 inside = (tap >= 0) & (tap < count) & (y < rows) & (x < cols);
        vs32_store(routes.offsets + found, (vs32)(y * (uint32_t)w.input + x) & inside);
        vs32_store(routes.shares + found, (vs32)vf32_load_upto(gradients, left) & inside);
        found += min64(left, VLEN);
        if (found == ROUTES || left <= VLEN) {
            add_routes(b.to, &routes, found);
            found = 0;
        }
        ow += VLEN % outputs;
        vs32 wraps = ow >= outputs;
        ow -= wraps & outputs;
        oh += VLEN / outputs - wraps;
    }
}

/* Spreads an output row's gradients along `line`, and adds that to the band's rows that it reaches.
 */
static void spread_means(const struct pooling_params *p, struct band b, int64_t oh, float divisor,
                         const f32 *gradients, float *line)
{
    const struct window *h = &p->windows[1], *w = h + 1;
    struct taps height = taps_of(p, 1, oh);
    divisor *= (float)height.divisor;
    memset(line, 0, (size_t)(w->input + VLEN) * sizeof *line);
    for (int64_t ow = 0; ow < w->output; ow++) {
        struct taps width = taps_of(p, 2, ow);
        float share = gradients[ow] / (divisor * (float)width.divisor), *to = line + width.start;
        int64_t k = 0;
        for (; w->dilation == 1 && k + VLEN <= width.count; k += VLEN)
            vf32_store(to + k, vf32_load(to + k) + share);
        for (; k < width.count; k++)
            to[k * w->dilation] += share;
    }
    for (int64_t k = 0; k < height.count; k++) {
        int64_t y = height.start + k * h->dilation - b.y;
        for (int64_t x = 0; y >= 0 && y < b.rows && x < w->input; x += VLEN) {
            f32 *to = b.to + y * w->input + x;
            vf32_store_upto(to, vf32_load_upto(to, w->input - x) + vf32_load(line + x),
                            w->input - x);
        }
    }
}

KERNEL(pooling_backward_planes, pooling_params)
{
    const struct window *d = p->windows, *h = d + 1, *w = d + 2;
    struct band b;
    b.y = take_digit(&item, ceil_div(h->input, p->block_rows)) * p->block_rows;
    b.rows = min64(p->block_rows, h->input - b.y);
    int64_t z = take_digit(&item, d->input), first = item * p->block_channels;
    int64_t end = min64(first + p->block_channels, p->src.dims[0] * p->src.dims[1]);
    struct outputs deep = outputs_over(p, 0, z, z),
                   high = outputs_over(p, 1, b.y, b.y + b.rows - 1);
    for (int64_t plane = first; plane < end; plane++) {
        b.to = (f32 *)at(ctx, p->src.at) + ((plane * d->input + z) * h->input + b.y) * w->input;
        memset(b.to, 0, (size_t)(b.rows * w->input) * sizeof(float));
        for (int64_t od = deep.first; od < deep.end; od++) {
            int64_t kd = tap_onto(p, 0, od, z), first_tap = kd * h->kernel * w->kernel;
            if (kd < 0 || high.first >= high.end || w->output == 0)
                continue;
            int64_t start = ((plane * d->output + od) * h->output + high.first) * w->output;
            const f32 *gradients = (const f32 *)at(ctx, p->dst.at) + start;
            const char *taps = at(ctx, p->workspace.at);
            if (p->algorithm != POOLING_MAX)
                for (int64_t oh = high.first; oh < high.end; oh++, gradients += w->output)
                    spread_means(p, b, oh, (float)taps_of(p, 0, od).divisor, gradients,
                                 at(ctx, p->spread));
            else if (p->workspace.type == TYPE_U8)
                route_maxima(TYPE_U8, p, b, high, first_tap, gradients, taps + start);
            else
                route_maxima(TYPE_S32, p, b, high, first_tap, gradients, taps + 4 * start);
        }
    }
}
