/* A block's outputs are summed as one long line, the ends of its padded lines included. So a narrow
 * image fills its vectors too, and the outputs in between are dropped. */
#include "include/planar.h"
#include "kernels/epilogue/epilogue.h"
#include "kernels/product/pixels.h"

/* Where a tap finds its first input in the patch, and its weight in a filter. Both count bytes. */
struct tap {
    int64_t input, weight;
};

static void clear(float *to, int64_t count)
{
    for (int64_t i = 0; i < count; i += VLEN)
        vf32_store(to + i, (vf32){0});
}

/* Copies one part of a plane, whose first input is at (y, x). A vector past it is overwritten. */
static void load_part(const struct planar_params *p, uintptr_t plane, int64_t y, int64_t x,
                      int64_t lines, float *to)
{
    const struct window *h = &p->src.windows[1], *w = h + 1;
    const struct range xs = range_inside(x, w->stride, p->pitch, w->input);
    const int64_t count = xs.end - xs.first, step = w->stride;
    for (; lines > 0; lines--, y += h->stride, to += p->pitch) {
        if (y < 0 || y >= h->input || count == 0) {
            clear(to, p->pitch);
            continue;
        }
        const f32 *from = (const f32 *)(plane + (uintptr_t)(y * p->src.strides[3]));
        from += x + xs.first * step;
        clear(to, xs.first);
        if (step == 1)
            for (int64_t i = 0; i < count; i += VLEN)
                vf32_store(to + xs.first + i, vf32_load_upto(from + i, count - i));
        else
            for (int64_t i = 0; i < count; i++)
                to[xs.first + i] = from[i * step];
        clear(to + xs.end, p->pitch - xs.end);
    }
}

/* Fills the patch from some channels, and lists the taps. Returns their number. */
static int64_t load_patch(const struct planar_params *p, uintptr_t src, struct point corner,
                          struct range channels, int64_t lines, float *patch, struct tap *taps)
{
    const struct window *d = p->src.windows, *h = d + 1, *w = d + 2;
    const int64_t *steps = p->weight_strides + 2, *parts = p->parts;
    const int64_t down = parts[0] * h->dilation / h->stride * p->pitch;
    const int64_t across = parts[1] * w->dilation / w->stride;
    struct range kd = range_inside(corner.z, d->dilation, d->kernel, d->input);
    float *to = patch;
    int64_t count = 0;
    for (int64_t c = channels.first; c < channels.end; c++)
        for (int64_t z = kd.first; z < kd.end; z++) {
            uintptr_t plane = src + (uintptr_t)(c * p->src.strides[1] +
                                                (corner.z + z * d->dilation) * p->src.strides[2]);
            for (int64_t i = 0; i < parts[0]; i++)
                for (int64_t j = 0; j < parts[1]; j++, to += lines * p->pitch) {
                    load_part(p, plane, corner.y + i * h->dilation, corner.x + j * w->dilation,
                              lines, to);
                    for (int64_t y = i, line = to - patch; y < h->kernel;
                         y += parts[0], line += down)
                        for (int64_t x = j, at = line; x < w->kernel; x += parts[1], at += across)
                            taps[count++] = (struct tap){4 * at, c * steps[0] + z * steps[1] +
                                                                     y * steps[2] + x * steps[3]};
                }
        }
    clear(to, PLANAR_VECTORS * VLEN);
    return count;
}

/* The products of some filters with a patch. */
struct pass {
    const char *patch, *weights;
    const struct tap *taps, *end;
    float *sums;
    int64_t length, filter_stride, sums_stride;
    int is_first;
};

INLINE void convolve_as(int filters, int vectors, struct pass g)
{
    const char *weights[4];
    UNROLLED_FOR (int f = 0; f < filters; f++)
        weights[f] = g.weights + f * g.filter_stride;
    for (int64_t done = 0; done < g.length; done += vectors * VLEN, g.patch += vectors * VBYTES) {
        vf32 sum[4][PLANAR_VECTORS] = {0};
        for (const struct tap *t = g.taps; t != g.end; t++) {
            const f32 *from = (const f32 *)(g.patch + t->input);
            vf32 x[PLANAR_VECTORS];
            UNROLLED_FOR (int f = 0; f < filters; f++) {
                vf32 weight = vf32_splat(*(const f32 *)(weights[f] + t->weight));
                UNROLLED_FOR (int v = 0; v < vectors; v++) {
                    x[v] = f ? x[v] : vf32_load(from + v * VLEN);
                    vf32 next = sum[f][v];
                    ACCUMULATE(next, x[v], weight);
                    PIN_VECTOR(next);
                    sum[f][v] = next;
                }
            }
        }
        UNROLLED_FOR (int f = 0; f < filters; f++)
            UNROLLED_FOR (int v = 0; v < vectors; v++) {
                float *to = g.sums + f * g.sums_stride + done + v * VLEN;
                vf32_store(to, g.is_first ? sum[f][v] : sum[f][v] + vf32_load(to));
            }
    }
}

NOINLINE void convolve(int64_t filters, const struct pass *g)
{
    switch (filters) {
    case 1: convolve_as(1, PLANAR_VECTORS, *g); break;
    case 2: convolve_as(2, 4, *g); break;
    case 3: convolve_as(3, 3, *g); break;
    default: convolve_as(4, 3, *g);
    }
}

/* The epilogue needs rows of whole vectors. If those of `b` are not, they move to `spare`. */
static void finish(const struct planar_params *p, const struct context *ctx, struct block b,
                   float *spare)
{
    int64_t stride = ceil_div(b.cols, VLEN) * VLEN;
    if (b.rows > 1 && b.stride % VLEN) {
        for (int64_t r = 0; r < b.rows; r++)
            for (int64_t c = 0; c < b.cols; c += VLEN)
                vf32_store(spare + r * stride + c, vf32_load(b.data + r * b.stride + c));
        b.data = spare;
    }
    b.stride = b.stride % VLEN ? stride : b.stride;
    epilogue_apply(&p->epilogue, ctx, &b);
}

KERNEL(planar, planar_params)
{
    const struct window *d = p->src.windows, *h = d + 1, *w = d + 2;
    int64_t x = take_digit(&item, ceil_div(w->output, p->block_width)) * p->block_width;
    int64_t y = take_digit(&item, ceil_div(h->output, p->block_height)) * p->block_height;
    int64_t z = take_digit(&item, d->output);
    int64_t first = take_digit(&item, ceil_div(p->filters, p->block_filters)) * p->block_filters;
    int64_t group = take_digit(&item, p->groups), channels = p->src.channels;
    int64_t width = min64(p->block_width, w->output - x);
    int64_t height = min64(p->block_height, h->output - y);
    int64_t filters = min64(p->block_filters, p->filters - first);
    struct point corner = {z * d->stride - d->before, y * h->stride - h->before,
                           x * w->stride - w->before};
    uintptr_t src = (uintptr_t)at(ctx, p->src.at) +
                    (uintptr_t)(item * p->src.strides[0] + group * channels * p->src.strides[1]);
    const char *weights = (const char *)at(ctx, p->weights) + group * p->weight_strides[0];
    float *patch = at(ctx, p->patch), *sums = at(ctx, p->sums);
    struct tap *taps = at(ctx, p->taps);

    struct pass g = {.patch = (const char *)patch,
                     .taps = taps,
                     .length = (height - 1) * p->pitch + width,
                     .filter_stride = p->weight_strides[1],
                     .sums_stride = p->sums_stride};
    for (int64_t c = 0; c < channels; c += p->block_channels) {
        struct range block = {c, min64(c + p->block_channels, channels)};
        int64_t lines = p->lines - p->block_height + height;
        g.end = taps + load_patch(p, src, corner, block, lines, patch, taps);
        g.is_first = c == 0;
        for (int64_t f = 0; f < filters; f += 4) {
            g.weights = weights + (first + f) * g.filter_stride;
            g.sums = sums + f * p->sums_stride;
            convolve(filters - f, &g);
        }
    }
    for (int64_t f = 0; f < filters; f++) {
        int64_t plane = ((item * p->groups + group) * p->filters + first + f) * d->output + z;
        finish(p, ctx,
               (struct block){sums + f * p->sums_stride, p->pitch, plane * h->output + y, height, x,
                              width},
               patch);
    }
}
