#include "include/roi.h"
#include "reference.h"
#include <float.h>

/* Every implementation starts with this job of one item, and then reads only its copy. */
KERNEL(roi_check, roi_params)
{
    struct roi_box *boxes = at(ctx, p->boxes);
    int may_end = p->algorithm == ROI_MAX_EXACT || p->algorithm == ROI_BILINEAR, has_ended = 0;
    float scale = p->algorithm == ROI_BILINEAR ? 1 : p->spatial_scale;
    for (int64_t r = 0; r < p->rois.dims[0]; r++) {
        double row[5];
        for (int i = 0; i < 5; i++)
            row[i] = tensor_load(ctx, &p->rois, r * p->rois.strides[0] + i * p->rois.strides[1]);
        has_ended |= may_end && trunc(row[0]) == -1;
        if (has_ended) {
            boxes[r] = (struct roi_box){.batch = -1};
            continue;
        }
        if (!(trunc(row[0]) >= 0 && trunc(row[0]) < (double)p->src.dims[0])) {
            *ctx->fault = (struct fault){ROI_BAD_BATCH, r, row[0]};
            return;
        }
        for (int i = 1; i < 5; i++)
            if (!isfinite((float)row[i] * scale)) {
                *ctx->fault = (struct fault){ROI_BAD_COORDINATE, r, row[i]};
                return;
            }
        boxes[r] = (struct roi_box){
            (int64_t)row[0], {(float)row[2], (float)row[1]}, {(float)row[4], (float)row[3]}};
    }
}

/* One bin on one axis. Sample k of `samples` lies at `origin + (k + 0.5) * step`, and only the
 * `count` from `first` on can touch the map. For max pooling those two give its positions. */
struct bin {
    double origin, step, samples, first, count;
};

static struct bin max_bin(const struct roi_params *p, const struct roi_box *box, int axis, double i)
{
    double bins = (double)p->dst.dims[2 + axis], size = (double)p->src.dims[2 + axis];
    double start = (double)box->start[axis] * p->spatial_scale;
    double end = (double)box->end[axis] * p->spatial_scale, edges[2];
    if (p->algorithm == ROI_MAX_FLOAT)
        start = (float)start, end = (float)end;
    double length = fmax(round(end) - round(start) + 1, 1);
    for (int side = 0; side < 2; side++) {
        double edge = (i + side) * length / bins;
        if (p->algorithm == ROI_MAX_FLOAT)
            edge = (float)(i + side) * ((float)length / (float)bins);
        edges[side] = fmin(fmax(round(start) + (side ? ceil(edge) : floor(edge)), 0), size);
    }
    return (struct bin){.first = edges[0], .count = edges[1] - edges[0]};
}

static struct bin sampled_bin(const struct roi_params *p, const struct roi_box *box, int axis,
                              double i)
{
    double bins = (double)p->dst.dims[2 + axis], size = (double)p->src.dims[2 + axis];
    float start = box->start[axis], end = box->end[axis], last = (float)(size - 1);
    if (p->algorithm == ROI_BILINEAR) {
        float y = start * last + (float)i * ((end - start) * last / (float)(bins - 1));
        y = bins == 1 ? 0.5f * (start + end) * last : i == bins - 1 ? end * last : y;
        return (struct bin){y, 0, 1, 0, y >= 0 && y <= last};
    }
    start = start * p->spatial_scale - (p->aligned ? 0.5f : 0);
    end = end * p->spatial_scale - (p->aligned ? 0.5f : 0);
    float length = fminf(fmaxf(end - start, p->aligned ? -FLT_MAX : 1), FLT_MAX);
    double width = length / (float)bins, samples = p->sampling_ratio;
    if (samples)
        return (struct bin){start + i * width, width / samples, samples, 0, samples};
    if (width <= 0)
        return (struct bin){0};
    struct bin b = {start + i * width, width / ceil(width), ceil(width), 0, 0};
    b.first = fmax(floor((-1 - b.origin) / b.step) - 1, 0);
    b.count = fmin(fmax(b.samples - b.first, 0), 2 * size + 8);
    return b;
}

/* The four corners of a sample, as offsets in its plane. Returns zero if it misses the map. */
static int corners(const struct roi_params *p, const struct bin bin[2], const int64_t k[2],
                   int64_t offsets[4], double weights[4])
{
    for (int c = 0; c < 4; c++)
        offsets[c] = 0, weights[c] = 1;
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = p->src.dims[2 + axis];
        double y = bin[axis].origin + (bin[axis].first + (double)k[axis] + 0.5) * bin[axis].step;
        if (!size || !(y >= -1 && y <= (double)size))
            return 0;
        y = fmin(fmax(y, 0), (double)(size - 1));
        for (int c = 0; c < 4; c++) {
            offsets[c] += (int64_t)(c >> axis & 1 ? ceil(y) : floor(y)) * p->src.strides[2 + axis];
            weights[c] *= c >> axis & 1 ? y - floor(y) : 1 - (y - floor(y));
        }
    }
    return 1;
}

#define FOR_GRID(k, rows, cols)                                                                    \
    for (k[0] = 0; k[0] < (int64_t)(rows); k[0]++)                                                 \
        for (k[1] = 0; k[1] < (int64_t)(cols); k[1]++)

static double largest(const struct roi_params *p, const struct context *ctx, int64_t plane,
                      const struct bin bin[2], int64_t *place)
{
    double result = 0;
    int64_t k[2];
    FOR_GRID (k, bin[0].count, bin[1].count) {
        int64_t y = (int64_t)bin[0].first + k[0], x = (int64_t)bin[1].first + k[1];
        double value =
            tensor_load(ctx, &p->src, plane + y * p->src.strides[2] + x * p->src.strides[3]);
        if (*place < 0 || value > result || value != value)
            result = value, *place = y * p->src.dims[3] + x;
    }
    return result;
}

static double sampled(const struct roi_params *p, const struct context *ctx, int64_t plane,
                      const struct bin bin[2])
{
    double sum = 0, most = -INFINITY, inside = 0, weights[4];
    double samples = bin[0].samples * bin[1].samples;
    int64_t k[2], offsets[4];
    FOR_GRID (k, bin[0].count, bin[1].count) {
        if (!corners(p, bin, k, offsets, weights))
            continue;
        double value = 0;
        for (int c = 0; c < 4; c++)
            value += weights[c] ? weights[c] * tensor_load(ctx, &p->src, plane + offsets[c]) : 0;
        sum += value, inside++;
        most = value > most || value != value ? value : most;
    }
    if (p->algorithm != ROI_ALIGN_MAX)
        return sum / fmax(samples, 1);
    return most < 0 && (inside < samples || !inside) ? 0 : most;
}

static int64_t output_offset(const struct tensor *t, int64_t box, int64_t channel, const int64_t *i)
{
    return box * t->strides[0] + channel * t->strides[1] + i[0] * t->strides[2] +
           i[1] * t->strides[3];
}

/* An item is one channel of one box. */
KERNEL(reference_roi, roi_params)
{
    int64_t channel = take_digit(&item, p->dst.dims[1]), i[2];
    const struct roi_box *box = (const struct roi_box *)at(ctx, p->boxes) + item;
    int64_t plane = box->batch * p->src.strides[0] + channel * p->src.strides[1];
    int is_max = p->algorithm == ROI_MAX_EXACT || p->algorithm == ROI_MAX_FLOAT;
    FOR_GRID (i, p->dst.dims[2], p->dst.dims[3]) {
        struct bin bin[2] = {0};
        for (int axis = 0; axis < 2 && box->batch >= 0; axis++)
            bin[axis] = (is_max ? max_bin : sampled_bin)(p, box, axis, (double)i[axis]);
        int64_t place = -1;
        double result = is_max ? largest(p, ctx, plane, bin, &place) : sampled(p, ctx, plane, bin);
        tensor_store(ctx, &p->dst, output_offset(&p->dst, item, channel, i), result);
        if (p->workspace.at.slot)
            tensor_store(ctx, &p->workspace, output_offset(&p->workspace, item, channel, i),
                         (double)place);
    }
}

/* An item is one channel of one image. diff_src is f32 and row-major. */
KERNEL(reference_roi_backward, roi_params)
{
    int64_t size = p->src.dims[2] * p->src.dims[3], i[2], k[2], offsets[4];
    f32 *result = (f32 *)at(ctx, p->src.at) + item * size;
    double *plane = at(ctx, p->totals);
    int64_t channel = take_digit(&item, p->src.dims[1]);
    memset(plane, 0, (size_t)size * sizeof *plane);
    for (int64_t r = 0; r < p->dst.dims[0]; r++) {
        const struct roi_box *box = (const struct roi_box *)at(ctx, p->boxes) + r;
        if (box->batch != item)
            continue;
        FOR_GRID (i, p->dst.dims[2], p->dst.dims[3]) {
            double gradient = tensor_load(ctx, &p->dst, output_offset(&p->dst, r, channel, i));
            if (p->workspace.at.slot) {
                int64_t place = (int64_t)tensor_load(ctx, &p->workspace,
                                                     output_offset(&p->workspace, r, channel, i));
                if (place >= 0 && place < size)
                    plane[place] += gradient;
                continue;
            }
            struct bin bin[2] = {sampled_bin(p, box, 0, (double)i[0]),
                                 sampled_bin(p, box, 1, (double)i[1])};
            double weights[4], share = gradient / bin[0].samples / bin[1].samples;
            FOR_GRID (k, bin[0].count, bin[1].count)
                if (corners(p, bin, k, offsets, weights))
                    for (int c = 0; c < 4; c++)
                        plane[offsets[c]] += weights[c] ? share * weights[c] : 0;
        }
    }
    for (int64_t place = 0; place < size; place++)
        result[place] = (float)plane[place];
}
