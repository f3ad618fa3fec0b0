/* ROI pooling and ROI align in f32, with a vector across contiguous channels. */
#include "kernels/copy/transpose.h"
#include "kernels/spatial/roi_bins.h"

enum reduction { LARGEST, LARGEST_AND_PLACE, WEIGHTED_SUM, LARGEST_SAMPLE };

/* One bin of one box. Strides count elements. */
struct bin {
    struct roi_span rows, cols;
    const struct roi_tap *row_taps, *col_taps;
    int64_t row_stride, col_stride, width;
};

/* A weight of zero keeps an infinity as it is. */
INLINE vf32 blend(vf32 a, vf32 b, float weight)
{
    return weight > 0 ? vf32_fma(b, vf32_splat(weight), a * (1 - weight)) : a;
}

#define EACH_VECTOR(v) UNROLLED_FOR (int v = 0; v < vectors; v++)
#define LOAD(from) vf32_load_upto((from) + v * VLEN, n)

/* `vectors` whole vectors, or one with `n` lanes in use. The bin is not empty. */
INLINE void reduce_vectors(enum reduction how, int vectors, int64_t n, const struct bin *b,
                           const f32 *src, f32 *out, f32 *places)
{
    vf32 acc[8], place[8];
    int starts_at_zero = how == WEIGHTED_SUM || b->rows.has_outside || b->cols.has_outside;
    EACH_VECTOR (v)
        acc[v] = vf32_splat(starts_at_zero ? 0 : -INFINITY);
    EACH_VECTOR (v)
        place[v] = (vf32)vs32_splat((int32_t)(b->rows.first * b->width + b->cols.first));
    for (int64_t y = b->rows.first; y < b->rows.first + b->rows.count; y++)
        for (int64_t x = b->cols.first; x < b->cols.first + b->cols.count; x++) {
            if (how == LARGEST || how == LARGEST_AND_PLACE) {
                const f32 *from = src + y * b->row_stride + x * b->col_stride;
                vf32 here = (vf32)vs32_splat((int32_t)(y * b->width + x));
                EACH_VECTOR (v) {
                    vf32 value = LOAD(from);
                    vs32 wins = (value > acc[v]) | (value != value);
                    place[v] = vf32_select(wins, here, place[v]);
                    acc[v] = vf32_max_nan(value, acc[v]);
                }
                continue;
            }
            struct roi_tap row = b->row_taps[y], col = b->col_taps[x];
            const f32 *top = src + row.low * b->row_stride,
                      *bottom = src + row.high * b->row_stride;
            int64_t left = col.low * b->col_stride, right = col.high * b->col_stride;
            vf32 weight = vf32_splat(row.weight * col.weight);
            EACH_VECTOR (v) {
                if (how == WEIGHTED_SUM) {
                    acc[v] = vf32_fma(LOAD(top + left), weight, acc[v]);
                    continue;
                }
                vf32 upper = blend(LOAD(top + left), LOAD(top + right), col.weight);
                vf32 lower = blend(LOAD(bottom + left), LOAD(bottom + right), col.weight);
                acc[v] = vf32_max_nan(blend(upper, lower, row.weight), acc[v]);
            }
        }
    EACH_VECTOR (v)
        vf32_store_upto(out + v * VLEN, acc[v], n);
    if (how == LARGEST_AND_PLACE)
        EACH_VECTOR (v)
            vf32_store_upto(places + v * VLEN, place[v], n);
}

INLINE void reduce_bin_as(enum reduction how, struct bin b, int64_t channels, const f32 *src,
                          f32 *out, f32 *places)
{
    int64_t c = 0;
    if (how == LARGEST || how == WEIGHTED_SUM)
        for (; c + 8 * VLEN <= channels; c += 8 * VLEN)
            reduce_vectors(how, 8, VLEN, &b, src + c, out + c, 0);
    for (; c + 4 * VLEN <= channels; c += 4 * VLEN)
        reduce_vectors(how, 4, VLEN, &b, src + c, out + c, places ? places + c : 0);
    for (; c < channels; c += VLEN)
        reduce_vectors(how, 1, channels - c, &b, src + c, out + c, places ? places + c : 0);
}

/* The most positions that are summed in f32. */
enum { LONGEST_SUM = 512 };

/* Sums a bin in pieces of its rows, which meet in double precision. */
NOINLINE void sum_large_bin(const struct bin *b, int64_t channels, const f32 *src, f32 *out)
{
    double totals[ROI_CHANNELS] = {0};
    struct bin piece = *b;
    piece.rows.count = 1;
    for (; piece.rows.first < b->rows.first + b->rows.count; piece.rows.first++)
        for (int64_t done = 0; done < b->cols.count; done += LONGEST_SUM) {
            piece.cols.first = b->cols.first + done;
            piece.cols.count = min64(LONGEST_SUM, b->cols.count - done);
            reduce_bin_as(WEIGHTED_SUM, piece, channels, src, out, 0);
            for (int64_t c = 0; c < channels; c++)
                totals[c] += out[c];
        }
    for (int64_t c = 0; c < channels; c++)
        out[c] = (float)totals[c];
}

NOINLINE void reduce_bin(const struct roi_params *p, const struct bin *b, int64_t channels,
                         const f32 *src, f32 *out, f32 *places)
{
    if (!b->rows.count || !b->cols.count) {
        memset(out, 0, (size_t)channels * sizeof *out);
        if (places)
            memset(places, 0xff, (size_t)channels * sizeof *places);
    } else if (places) {
        reduce_bin_as(LARGEST_AND_PLACE, *b, channels, src, out, places);
    } else if (pools_ranges(p)) {
        reduce_bin_as(LARGEST, *b, channels, src, out, 0);
    } else if (p->algorithm == ROI_ALIGN_AVG && b->rows.count * b->cols.count > LONGEST_SUM) {
        sum_large_bin(b, channels, src, out);
    } else if (p->algorithm == ROI_ALIGN_AVG) {
        reduce_bin_as(WEIGHTED_SUM, *b, channels, src, out, 0);
    } else {
        reduce_bin_as(LARGEST_SAMPLE, *b, channels, src, out, 0);
    }
}

/* Turns `bins` rows of channels into part of each channel's plane. */
static void store_planes(float (*held)[ROI_CHANNELS], int64_t bins, int64_t channels, f32 *dst,
                         int64_t plane_stride)
{
    char *from[ROI_BINS], *to[ROI_CHANNELS];
    if (channels < 4) {
        for (int64_t c = 0; c < channels; c++)
            for (int64_t i = 0; i < bins; i++)
                dst[c * plane_stride + i] = held[i][c];
        return;
    }
    for (int64_t i = 0; i < max64(bins, VLEN); i++)
        from[i] = (char *)held[min64(i, bins - 1)];
    for (int64_t c = 0; c < channels; c++)
        to[c] = (char *)(dst + c * plane_stride);
    transpose_tile(sizeof(float), (struct tile){from, to, channels, bins}, 1);
}

INLINE f32 *output_at(const struct context *ctx, const struct tensor *t, int64_t box,
                      int64_t channel, int64_t row, int64_t col)
{
    return (f32 *)at(ctx, t->at) + box * t->strides[0] + channel * t->strides[1] +
           row * t->strides[2] + col * t->strides[3];
}

/* An item is some channels of one box. dst has contiguous channels, or else contiguous planes. With
 * one channel to an item, both tensors may have any strides. */
KERNEL(roi_forward, roi_params)
{
    _Alignas(64) float held[ROI_BINS][ROI_CHANNELS];
    const int64_t *dims = p->dst.dims;
    int64_t r = take_digit(&item, dims[0]), c = item * p->block_channels;
    int64_t channels = min64(p->block_channels, dims[1] - c), count = 0, stored = 0;
    const struct roi_box *box = (const struct roi_box *)at(ctx, p->boxes) + r;
    struct roi_axis ys = find_bins(p, ctx, box, 0), xs = find_bins(p, ctx, box, 1);
    const f32 *src = output_at(ctx, &p->src, max64(box->batch, 0), c, 0, 0);
    struct bin b = {.row_taps = ys.taps,
                    .col_taps = xs.taps,
                    .row_stride = p->src.strides[2],
                    .col_stride = p->src.strides[3],
                    .width = p->src.dims[3]};
    int is_direct = channels == 1 || p->dst.strides[1] == 1;
    for (int64_t i = 0; i < dims[2]; i++)
        for (int64_t j = 0; j < dims[3]; j++) {
            b.rows = ys.spans[i], b.cols = xs.spans[j];
            f32 *out = is_direct ? output_at(ctx, &p->dst, r, c, i, j) : held[count++];
            f32 *places = p->workspace.at.slot ? output_at(ctx, &p->workspace, r, c, i, j) : 0;
            reduce_bin(p, &b, channels, src, out, places);
            if (count == ROI_BINS || stored + count == dims[2] * dims[3]) {
                store_planes(held, count, channels, output_at(ctx, &p->dst, r, c, 0, 0) + stored,
                             p->dst.strides[1]);
                stored += count, count = 0;
            }
        }
}

/* Keeps the gradient of a pixel that very many bins share accurate. After every LONGEST_SUM terms,
 * its sums move from the image to `totals`, which is written only then. */
struct long_sums {
    int64_t *terms;
    double *totals;
    int64_t channels;
};

NOINLINE void move_sums(const struct long_sums *s, int64_t pixel, f32 *sums)
{
    double *totals = s->totals + pixel * s->channels;
    for (int64_t c = 0; c < s->channels; c++) {
        totals[c] = s->terms[pixel] > LONGEST_SUM ? totals[c] + sums[c] : sums[c];
        sums[c] = 0;
    }
}

INLINE void count_term(const struct long_sums *s, int64_t pixel, f32 *sums)
{
    if (s->terms && (++s->terms[pixel] & (LONGEST_SUM - 1)) == 0)
        move_sums(s, pixel, sums);
}

INLINE void spread_bin(const struct bin *b, const struct long_sums *s, int64_t channels,
                       const f32 *gradients, f32 *image)
{
    for (int64_t y = b->rows.first; y < b->rows.first + b->rows.count; y++)
        for (int64_t x = b->cols.first; x < b->cols.first + b->cols.count; x++) {
            struct roi_tap row = b->row_taps[y], col = b->col_taps[x];
            f32 *to = image + row.low * b->row_stride + col.low * b->col_stride;
            vf32 weight = vf32_splat(row.weight * col.weight);
            for (int64_t c = 0, n = channels; n > 0; c += VLEN, n -= VLEN) {
                vf32 sum =
                    vf32_fma(vf32_load_upto(gradients + c, n), weight, vf32_load_upto(to + c, n));
                vf32_store_upto(to + c, sum, n);
            }
            count_term(s, row.low * b->width + col.low, to);
        }
}

/* An item owns some channels of one image, which is dense, and takes the boxes in order. */
KERNEL(roi_backward, roi_params)
{
    const int64_t *dims = p->src.dims;
    int64_t c = take_digit(&item, ceil_div(dims[1], p->block_channels)) * p->block_channels;
    int64_t channels = min64(p->block_channels, dims[1] - c), pixels = dims[2] * dims[3];
    f32 *image = output_at(ctx, &p->src, item, c, 0, 0);
    for (int64_t i = 0; i < pixels; i++)
        for (int64_t k = 0; k < channels; k += VLEN)
            vf32_store_upto(image + i * dims[1] + k, (vf32){0}, channels - k);
    struct long_sums sums = {at(ctx, p->terms), at(ctx, p->totals), channels};
    if (sums.terms)
        memset(sums.terms, 0, (size_t)pixels * sizeof *sums.terms);
    for (int64_t r = 0; r < p->dst.dims[0]; r++) {
        const struct roi_box *box = (const struct roi_box *)at(ctx, p->boxes) + r;
        if (box->batch != item)
            continue;
        struct roi_axis ys = {0}, xs = {0};
        if (!pools_ranges(p))
            ys = find_bins(p, ctx, box, 0), xs = find_bins(p, ctx, box, 1);
        for (int64_t i = 0; i < p->dst.dims[2]; i++)
            for (int64_t j = 0; j < p->dst.dims[3]; j++) {
                const f32 *gradients = output_at(ctx, &p->dst, r, c, i, j);
                if (ys.spans) {
                    struct bin b = {ys.spans[i],       xs.spans[j], ys.taps, xs.taps,
                                    dims[3] * dims[1], dims[1],     dims[3]};
                    spread_bin(&b, &sums, channels, gradients, image);
                    continue;
                }
                /* The workspace is the caller's, so it may hold anything. */
                const s32 *places = (const s32 *)output_at(ctx, &p->workspace, r, c, i, j);
                for (int64_t k = 0; k < channels; k++)
                    if (places[k] >= 0 && places[k] < pixels) {
                        image[places[k] * dims[1] + k] += gradients[k];
                        count_term(&sums, places[k], image + places[k] * dims[1]);
                    }
            }
    }
    for (int64_t i = 0; sums.terms && i < pixels; i++)
        for (int64_t k = 0; sums.terms[i] >= LONGEST_SUM && k < channels; k++)
            image[i * dims[1] + k] =
                (float)(image[i * dims[1] + k] + sums.totals[i * channels + k]);
}
