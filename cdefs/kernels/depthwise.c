#include "include/depthwise.h"
#include "kernels/lanes.h"
#include "kernels/pixels.h"
#include "kernels/zero_points.h"

enum { RUN = DEPTHWISE_RUN };

/* How a vector of outputs gets its inputs from one pixel. */
enum reach {
    OWN_CHANNEL, /* each lane has its own */
    ONE_GROUP,   /* every lane has the same */
    PERMUTED,    /* they lie within one vector */
    SCATTERED
};

/* For a vector of outputs, the first input channel of each lane's group: `first + index`. */
struct fan {
    int64_t first;
    vs32 index;
};

/* One line of an item's outputs. */
struct line {
    const struct depthwise_params *p;
    struct image src;
    uintptr_t image;
    struct point corner;
    struct range kd, kh;
    int64_t col, cols, width;
    const float *weights;
    const struct fan *fans;
    vf32 zero_point;
    struct tile to;
};

/* What is the same for each input of a run. */
struct reader {
    uintptr_t step;
    int64_t x, width;
    unsigned inside; /* a bit for each input, in the unrolled forms */
    vs32 index;
    vf32 zero_point;
};

INLINE vf32 read_input(enum data_type type, enum reach reach, uintptr_t at, const struct reader *r)
{
    vf32 x = {0};
    if (reach == ONE_GROUP)
        x = vf32_splat(*(const f32 *)at);
    else if (reach == SCATTERED)
        for (int i = 0; i < VLEN; i++)
            x[i] = (float)load_scalar(type, (const void *)at, r->index[i]);
    else
        x = vf32_load_as(type, (const void *)at);
    if (reach == PERMUTED)
        x = vf32_permute(x, r->index);
    return type_is_integer(type) ? x - r->zero_point : x;
}

/* Adds one line of taps to a run. With constant `taps` and `stride`, each input is loaded once. */
INLINE void add_taps(enum data_type type, enum reach reach, int taps, int stride, vf32 sum[RUN],
                     uintptr_t at, const float *w, const struct reader *r)
{
    vf32 weights[7];
    UNROLLED_FOR (int k = 0; k < taps; k++)
        weights[k] = vf32_load(w + k * VLEN);
    UNROLLED_FOR (int i = 0; i < (RUN - 1) * stride + taps; i++, at += r->step) {
        vf32 input = {0};
        if (__builtin_expect(r->inside >> i & 1, 1))
            input = read_input(type, reach, at, r);
        UNROLLED_FOR (int k = 0; k < taps; k++)
            if (i >= k && (i - k) % stride == 0 && (i - k) / stride < RUN)
                ACCUMULATE(sum[(i - k) / stride], input, weights[k]);
        OPAQUE(at);
    }
}

INLINE void add_any_taps(enum data_type type, enum reach reach, const struct window *along,
                         vf32 sum[RUN], uintptr_t at, const float *w, const struct reader *r)
{
    for (int64_t k = 0; k < along->kernel; k++) {
        vf32 weight = vf32_load(w + k * VLEN);
        int64_t x = k * along->dilation;
        UNROLLED_FOR (int i = 0; i < RUN; i++, x += along->stride)
            if ((uint64_t)(r->x + x) < (uint64_t)r->width)
                sum[i] = vf32_fma(read_input(type, reach, at + (uintptr_t)x * r->step, r), weight,
                                  sum[i]);
    }
}

INLINE void store_run(vf32 sum[RUN], const struct tile *to, int64_t row, int64_t col, int64_t count)
{
    const f32 *bias = to->adds[1].data, *addend = to->adds[2].data;
    vf32 add = bias ? vf32_load(bias + col) : vf32_splat(-0.0f);
    vf32 low = vf32_splat(to->low), high = vf32_splat(to->high);
    int64_t stride = to->out_stride;
    f32 *out = (f32 *)to->out + row * stride + col;
    UNROLLED_FOR (int i = 0; i < RUN; i++, out += stride)
        if (i < count) {
            vf32 x = sum[i] + add;
            if (addend)
                x += vf32_load(addend + (row + i) * to->adds[2].stride + col);
            vf32_store(out, vf32_clamp(x, low, high));
        }
}

/* Points the reader at the `channel`th input of each lane's group, and returns its first channel.
 */
INLINE int64_t aim(enum reach reach, const struct line *l, int64_t c, int64_t channel,
                   int64_t all_channels, struct reader *r)
{
    if (reach == OWN_CHANNEL)
        return l->col + c;
    const struct fan *fan = &l->fans[(uint64_t)c / VLEN];
    int64_t wanted = fan->first + channel;
    int64_t first = reach == PERMUTED ? min64(wanted, all_channels - VLEN) : wanted;
    r->index = fan->index + (int32_t)(wanted - first);
    return first;
}

/* What the same run will need one line further down. The hardware does not follow this order. */
INLINE void prefetch_next_line(const struct line *l, uintptr_t inputs, int64_t first, int64_t c)
{
    const struct window *w = l->src.windows;
    for (int64_t y = 0; y < min64(w[1].stride, 2); y++, inputs += (uintptr_t)l->src.strides[3])
        for (int64_t x = 0; x < RUN * min64(w[2].stride, 2); x++)
            __builtin_prefetch((const void *)(inputs + (uintptr_t)(x * l->src.strides[4])), 0, 2);
    for (int64_t x = first + l->width; x < first + l->width + RUN; x++)
        __builtin_prefetch(
            (const void *)((uintptr_t)l->to.out + 4 * (uintptr_t)(x * l->to.out_stride + c)), 1, 2);
}

/* `taps` is 0 for a kernel that has no unrolled form. */
INLINE void convolve_as(enum data_type type, enum reach reach, int taps, int stride,
                        const struct line *l)
{
    const struct image *src = &l->src;
    const struct window *w = src->windows;
    const int64_t channels = reach == OWN_CHANNEL ? 1 : src->channels;
    const int64_t all_channels = l->p->cols / l->p->group_cols * channels;
    const int64_t line_floats = (taps ? taps : w[2].kernel) * VLEN;
    const int64_t plane_floats = w[1].kernel * line_floats, lines = l->kh.end - l->kh.first;
    const uintptr_t plane_step = (uintptr_t)w[0].dilation * (uintptr_t)src->strides[2];
    const uintptr_t line_step = (uintptr_t)w[1].dilation * (uintptr_t)src->strides[3];
    struct reader r = {(uintptr_t)src->strides[4], l->corner.x, w[2].input, 0, {0}, l->zero_point};

    for (int64_t done = 0; done < l->width; done += RUN, r.x += RUN * w[2].stride) {
        struct range xs = range_inside(r.x, 1, (RUN - 1) * stride + taps, r.width);
        r.inside = (1u << xs.end) - (1u << xs.first);
        uintptr_t corner = l->image +
                           point_offset(src, (struct point){l->corner.z, l->corner.y, r.x}) +
                           (uintptr_t)l->kh.first * line_step;
        const float *weights = l->weights + l->kh.first * line_floats;
        for (int64_t c = 0; c < l->cols; c += VLEN) {
            vf32 sum[RUN];
            UNROLLED_FOR (int i = 0; i < RUN; i++)
                sum[i] = (vf32){0};
            for (int64_t i = 0; i < channels; i++, weights += w[0].kernel * plane_floats) {
                int64_t first = aim(reach, l, c, i, all_channels, &r) * type_size(type);
                for (int64_t kd = l->kd.first; kd < l->kd.end; kd++) {
                    uintptr_t at = corner + (uintptr_t)first + (uintptr_t)kd * plane_step;
                    const float *weight = weights + kd * plane_floats;
                    for (int64_t left = lines; left > 0;
                         left--, at += line_step, weight += line_floats)
                        if (taps)
                            add_taps(type, reach, taps, stride, sum, at, weight, &r);
                        else
                            add_any_taps(type, reach, &w[2], sum, at, weight, &r);
                }
            }
            if (reach == OWN_CHANNEL && l->p->prefetches && c * type_size(type) % 64 == 0)
                prefetch_next_line(l,
                                   corner + (uintptr_t)((l->col + c) * type_size(type)) +
                                       (uintptr_t)lines * line_step,
                                   done, c);
            if (l->width - done >= RUN && !l->to.adds[2].data)
                store_run(sum, &l->to, done, c, RUN);
            else
                store_run(sum, &l->to, done, c, l->width - done);
        }
    }
}

typedef void line_fn(const struct line *l);

/* The forms that are compiled, as (type, reach, taps, stride). The first that fits is taken. */
// clang-format off
#define COMMON_FORMS(X, type, reach) X(type, reach, 3, 1) X(type, reach, 3, 2) X(type, reach, 0, 0)
#define FORMS(X)                            \
    X(TYPE_F32, OWN_CHANNEL, 5, 1)          \
    X(TYPE_F32, OWN_CHANNEL, 5, 2)          \
    X(TYPE_F32, OWN_CHANNEL, 7, 1)          \
    COMMON_FORMS(X, TYPE_F32, OWN_CHANNEL)  \
    COMMON_FORMS(X, TYPE_F32, ONE_GROUP)    \
    COMMON_FORMS(X, TYPE_F32, PERMUTED)     \
    COMMON_FORMS(X, TYPE_U8, OWN_CHANNEL)   \
    COMMON_FORMS(X, TYPE_S8, OWN_CHANNEL)   \
    COMMON_FORMS(X, TYPE_BF16, OWN_CHANNEL) \
    X(TYPE_U8, PERMUTED, 3, 1)              \
    X(TYPE_U8, PERMUTED, 0, 0)              \
    X(TYPE_S8, PERMUTED, 0, 0)              \
    X(TYPE_BF16, PERMUTED, 0, 0)
// clang-format on
#define DEFINE_FORM(type, reach, taps, stride)                                                     \
    static void convolve_##type##_##reach##_##taps##_##stride(const struct line *l)                \
    {                                                                                              \
        convolve_as(type, reach, taps, stride, l);                                                 \
    }

FORMS(DEFINE_FORM)

static void convolve_scattered(const struct line *l)
{
    convolve_as(l->p->src.type, SCATTERED, 0, 0, l);
}

static line_fn *form_for(const struct image *src, enum reach wanted)
{
    const struct window *w = &src->windows[2];
#define TRY_FORM(form_type, reach, taps, step)                                                     \
    if (src->type == form_type && wanted == reach &&                                               \
        (!taps || (w->kernel == taps && w->stride == step && w->dilation == 1)))                   \
        return convolve_##form_type##_##reach##_##taps##_##step;
    FORMS(TRY_FORM)
    return convolve_scattered;
}

/* Fills in the fans, unless each lane has its own channel. */
static enum reach plan_reach(const struct depthwise_params *p, int64_t col, int64_t cols,
                             struct fan *fans)
{
    int64_t channels = p->src.channels, widest = 0;
    if (p->group_cols == 1 && channels == 1 && cols % VLEN == 0)
        return OWN_CHANNEL;
    int64_t group = col, place = take_digit(&group, p->group_cols);
    for (int64_t c = 0; c < cols; fans++) {
        fans->first = group * channels;
        for (int i = 0; i < VLEN; i++, c++) {
            fans->index[i] = (int32_t)(group * channels - fans->first);
            if (c + 1 < cols && ++place == p->group_cols) {
                place = 0;
                group++;
            }
        }
        widest = max64(widest, fans->index[VLEN - 1]);
    }
    if (widest == 0 && p->src.type == TYPE_F32)
        return ONE_GROUP;
    return widest < VLEN && p->cols / p->group_cols * channels >= VLEN ? PERMUTED : SCATTERED;
}

/* Copies the item's f32 inputs close together, and has the line read them from there. */
static void stage_inputs(struct line *l, int64_t y0, int64_t height, char *staged)
{
    const struct window *h = &l->src.windows[1], *w = h + 1;
    int64_t top = y0 * h->stride - h->before, *strides = l->src.strides;
    int64_t lines = (height - 1) * h->stride + (h->kernel - 1) * h->dilation + 1;
    int64_t pixels =
        (ceil_div(l->width, RUN) * RUN - 1) * w->stride + (w->kernel - 1) * w->dilation + 1;
    struct range ys = range_inside(top, 1, lines, h->input);
    struct range xs = range_inside(l->corner.x, 1, pixels, w->input);
    struct point first = {l->corner.z, top + ys.first, l->corner.x + xs.first};
    uintptr_t from = l->image + point_offset(&l->src, first) + 4 * (uintptr_t)l->col;
    int64_t pixel_bytes = 4 * l->cols, line_bytes = (xs.end - xs.first) * pixel_bytes;
    for (int64_t y = 0; l->kd.end > l->kd.first && y < ys.end - ys.first; y++) {
        struct runs r = {(const char *)(from + (uintptr_t)(y * strides[3])),
                         staged + y * line_bytes,
                         xs.end - xs.first,
                         strides[4],
                         pixel_bytes,
                         l->cols,
                         4};
        gather_lanes(LANE_F32, TYPE_F32, &r, 0);
    }
    strides[2] = 0;
    strides[3] = line_bytes;
    strides[4] = pixel_bytes;
    l->image = (uintptr_t)staged - point_offset(&l->src, first) - 4 * (uintptr_t)l->col;
}

KERNEL(depthwise, depthwise_params)
{
    const struct window *w = p->src.windows;
    const struct output *o = &p->output;
    struct fan fans[DEPTHWISE_MAX_COLS / VLEN];
    struct line l;
    l.p = p;
    l.src = p->src;
    l.fans = fans;
    l.col = take_digit(&item, ceil_div(p->cols, p->block_cols)) * p->block_cols;
    int64_t x0 = take_digit(&item, ceil_div(w[2].output, p->block_width)) * p->block_width;
    int64_t y0 = take_digit(&item, ceil_div(w[1].output, p->block_height)) * p->block_height;
    int64_t first_row = (item * w[1].output + y0) * w[2].output + x0;
    int64_t height = min64(p->block_height, w[1].output - y0);
    l.corner.z = take_digit(&item, w[0].output) * w[0].stride - w[0].before;
    l.corner.x = x0 * w[2].stride - w[2].before;
    l.kd = range_inside(l.corner.z, w[0].dilation, w[0].kernel, w[0].input);
    l.image = (uintptr_t)at(ctx, p->src.at) + (uintptr_t)(item * p->src.strides[0]);
    l.cols = min64(p->block_cols, p->cols - l.col);
    l.width = min64(p->block_width, w[2].output - x0);
    l.weights = (const float *)at(ctx, p->weights) +
                l.col * p->src.channels * w[0].kernel * w[1].kernel * w[2].kernel;
    l.zero_point = vf32_splat((float)(int32_t)source_zero_point(o, ctx, 0, 0));
    line_fn *convolve = form_for(&p->src, plan_reach(p, l.col, l.cols, fans));

    if (p->staged.slot != SLOT_NONE)
        stage_inputs(&l, y0, height, at(ctx, p->staged));

    /* Lines that follow each other in the result are finished together. */
    int64_t together = l.width == w[2].output ? height : 1;
    for (int64_t y = 0; y < height; y += together) {
        struct block b = {at(ctx, p->sums),   p->block_cols, first_row + y * w[2].output,
                          together * l.width, l.col,         l.cols};
        int stored = !type_is_integer(p->src.type) && output_from_tile(o, ctx, &b, &l.to);
        if (!stored)
            l.to = (struct tile){
                .low = -INFINITY, .high = INFINITY, .out = b.data, .out_stride = b.stride};
        for (int64_t i = y; i < y + together; i++) {
            l.corner.y = (y0 + i) * w[1].stride - w[1].before;
            l.kh = range_inside(l.corner.y, w[1].dilation, w[1].kernel, w[1].input);
            convolve(&l);
            l.to.out = (f32 *)l.to.out + l.width * l.to.out_stride;
            if (l.to.adds[2].data)
                l.to.adds[2].data = (const f32 *)l.to.adds[2].data + l.width * l.to.adds[2].stride;
        }
        if (!stored)
            output_block(o, ctx, &b, 0);
    }
}
