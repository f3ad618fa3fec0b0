/* Turns one axis of a box into bins. Whatever the box, the work is bounded by the map's size. */
#pragma once
#include "include/roi.h"
#include "simd.h"
#include <float.h>

struct roi_axis {
    struct roi_span *spans;
    struct roi_tap *taps;
    int64_t bins, size, used;
};

/* NaN gives `low`. */
INLINE double clamped(double x, double low, double high)
{
    return x > low ? (x < high ? x : high) : low;
}

INLINE void find_ranges(const struct roi_params *p, float from, float to, struct roi_axis *a)
{
    int is_exact = p->algorithm == ROI_MAX_EXACT;
    double scale = p->spatial_scale, bins = (double)a->bins, size = (double)a->size;
    double start = round(is_exact ? from * scale : (float)(from * scale));
    double length =
        clamped(round(is_exact ? to * scale : (float)(to * scale)) - start + 1, 1, DBL_MAX);
    float width = (float)length / (float)bins;
    double edge = is_exact ? 0 : 0 * width;
    for (int64_t i = 0; i < a->bins; i++) {
        int64_t first = (int64_t)clamped(start + floor(edge), 0, size);
        edge = is_exact ? (double)(i + 1) * length / bins : (float)(i + 1) * width;
        int64_t end = (int64_t)clamped(start + ceil(edge), 0, size);
        a->spans[i] = (struct roi_span){first, max64(end - first, 0), 0};
    }
}

INLINE struct roi_tap sample_at(const struct roi_axis *a, double y)
{
    y = clamped(y, 0, (double)(a->size - 1));
    int64_t low = (int64_t)y;
    float weight = (float)(y - (double)low);
    weight = weight < 1 ? weight : 0x1.fffffep-1f;
    return (struct roi_tap){low, min64(low + (weight > 0), a->size - 1), weight};
}

INLINE void find_points(float from, float to, struct roi_axis *a)
{
    float last = (float)(a->size - 1), step = (to - from) * last / (float)(a->bins - 1);
    for (int64_t i = 0; i < a->bins; i++) {
        float y = i < a->bins - 1 ? from * last + (float)i * step
                  : i             ? to * last
                                  : 0.5f * (from + to) * last;
        int is_inside = y >= 0 && y <= last;
        a->spans[i] = (struct roi_span){i, is_inside, !is_inside};
        a->taps[i] = sample_at(a, y);
    }
}

/* Samples come in order, so if a position already has a tap, it is one of the last two. */
INLINE void add_share(struct roi_axis *a, int64_t first, int64_t position, float weight)
{
    for (int64_t t = max64(first, a->used - 2); t < a->used; t++)
        if (a->taps[t].low == position) {
            a->taps[t].weight += weight;
            return;
        }
    a->taps[a->used++] = (struct roi_tap){position, position, weight};
}

/* An average is separable, so its samples add up to one weight for each position. */
INLINE void find_samples(const struct roi_params *p, float from, float to, int64_t room,
                         struct roi_axis *a)
{
    float shift = p->aligned ? 0.5f : 0, start = from * p->spatial_scale - shift;
    double length =
        clamped(to * p->spatial_scale - shift - start, p->aligned ? -FLT_MAX : 1, FLT_MAX);
    double width = (float)length / (float)a->bins, size = (double)a->size;
    double samples = p->sampling_ratio ? p->sampling_ratio : ceil(width);
    double step = samples > 0 ? width / samples : 1;
    float share = samples > 0 ? (float)(1 / samples) : 0;
    for (int64_t i = 0; i < a->bins; i++) {
        double origin = start + (double)i * width, skipped = 0, count = samples;
        if (!p->sampling_ratio && samples > 4) {
            skipped = clamped(floor((-1 - origin) / step) - 1, 0, samples);
            count = clamped(samples - skipped, 0, origin > size ? 0 : 2 * size + 8);
        }
        int64_t first = a->used, inside = 0;
        for (double k = 0; k < count && a->size && inside < room; k++) {
            double y = origin + (skipped + k + 0.5) * step;
            if (!(y >= -1 && y <= size))
                continue;
            struct roi_tap tap = sample_at(a, y);
            inside++;
            if (p->algorithm == ROI_ALIGN_MAX) {
                a->taps[a->used++] = tap;
                continue;
            }
            add_share(a, first, tap.low, share * (1 - tap.weight));
            if (tap.weight > 0)
                add_share(a, first, tap.high, share * tap.weight);
        }
        room -= inside;
        a->spans[i] = (struct roi_span){first, a->used - first, (double)inside < samples};
    }
}

INLINE int pools_ranges(const struct roi_params *p)
{
    return p->algorithm == ROI_MAX_EXACT || p->algorithm == ROI_MAX_FLOAT;
}

/* Fills this thread's tables. Axis 0 is the height. */
static inline struct roi_axis find_bins(const struct roi_params *p, const struct context *ctx,
                                        const struct roi_box *box, int axis)
{
    struct roi_axis a = {at(ctx, p->spans[axis]), at(ctx, p->taps[axis]), p->dst.dims[2 + axis],
                         p->src.dims[2 + axis], 0};
    if (box->batch < 0)
        memset(a.spans, 0, (size_t)a.bins * sizeof *a.spans);
    else if (pools_ranges(p))
        find_ranges(p, box->start[axis], box->end[axis], &a);
    else if (p->algorithm == ROI_BILINEAR)
        find_points(box->start[axis], box->end[axis], &a);
    else
        find_samples(p, box->start[axis], box->end[axis], p->samples[axis], &a);
    return a;
}
