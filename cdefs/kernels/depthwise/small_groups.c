/* Grouped convolution with a few channels in each group. Unlike depthwise.c, it reads the input in
 * place, with no line buffer. It also takes the windows that would gain nothing from one. */
#include "kernels/depthwise/depthwise.h"

/* How a vector of outputs gets its inputs from one pixel. */
enum reach {
    OWN_CHANNEL, /* each lane has its own */
    ONE_GROUP,   /* every lane has the same */
    WIDE_GROUP,  /* the same, and the group is whole vectors of channels */
    TWO_GROUPS,  /* each half of the lanes has its own half of one vector */
    PERMUTED,    /* they lie within one vector */
    SCATTERED
};

/* For a vector of outputs, the first input channel of each lane's group: `first + index`. */
struct fan {
    int64_t first;
    vs32 index;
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
    return centred(type, x, r->zero_point);
}

/* Adds one line of taps to a run. With constant `taps` and `stride`, each input is loaded once.
 * `certain` has a constant bit for each input that needs no test. */
INLINE void add_taps(enum data_type type, enum reach reach, int taps, int stride, unsigned certain,
                     vf32 sum[RUN], uintptr_t at, const float *w, const struct reader *r)
{
    vf32 weights[7];
    UNROLLED_FOR (int k = 0; k < taps; k++)
        weights[k] = vf32_load(w + k * VLEN);
    UNROLLED_FOR (int i = 0; i < (RUN - 1) * stride + taps; i++, at += r->step) {
        vf32 input = {0};
        if (certain >> i & 1 || __builtin_expect(r->inside >> i & 1, 1))
            input = read_input(type, reach, at, r);
        add_input(taps, stride, sum, i, input, weights);
        OPAQUE(at);
    }
}

/* Lane i takes lane i / 2 of one half, and then of the other; or the reverse. */
INLINE vf32 interleave(vf32 x)
{
    return vf32_permute(x, (vs32_iota() >> 1) + (vs32_iota() & 1) * (VLEN / 2));
}

INLINE vf32 deinterleave(vf32 x)
{
    return vf32_permute(x, (vs32_iota() & (VLEN / 2 - 1)) * 2 - (vs32_iota() >= VLEN / 2));
}

/* add_taps for a whole vector of input channels. They are first copied side by side, since they may
 * compete for a few of L1's sets where they lie. Two groups are interleaved, and so are their sums,
 * which makes each input a broadcast of 64 bits. */
INLINE void add_channels(enum reach reach, int taps, int stride, vf32 sum[RUN], uintptr_t at,
                         const float *w, int64_t filter_floats, const struct reader *r)
{
    static const float zeros[VLEN];
    const int is_paired = reach == TWO_GROUPS;
    union {
        vf32 vector;
        float singles[VLEN];
        uint64_t pairs[VLEN / 2];
    } inputs[2 * RUN + 1];
    unsigned inside = r->inside;
    OPAQUE(inside);
    UNROLLED_FOR (int i = 0; i < (RUN - 1) * stride + taps; i++, at += r->step) {
        OPAQUE(at);
        __builtin_prefetch((const void *)(at + 64), 0, 2);
        vf32 x = vf32_load(inside >> i & 1 ? (const f32 *)at : zeros);
        inputs[i].vector = is_paired ? interleave(x) : x;
    }
    for (int64_t c = 0; c < VLEN >> is_paired; c++, w += filter_floats) {
        vf32 weights[3];
        UNROLLED_FOR (int k = 0; k < taps; k++)
            weights[k] = is_paired ? interleave(vf32_load(w + k * VLEN)) : vf32_load(w + k * VLEN);
        UNROLLED_FOR (int i = 0; i < (RUN - 1) * stride + taps; i++) {
            vf32 x = is_paired ? (vf32)((vu64){0} + inputs[i].pairs[c])
                               : vf32_splat(inputs[i].singles[c]);
            add_input(taps, stride, sum, i, x, weights);
        }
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

/* Points the reader at the `channel`th input of each lane's group, and returns its first channel.
 */
INLINE int64_t aim(enum reach reach, const struct line *l, const struct fan *fans, int64_t c,
                   int64_t channel, int64_t all_channels, struct reader *r)
{
    if (reach == OWN_CHANNEL || reach == TWO_GROUPS)
        return l->col + c;
    const struct fan *fan = &fans[(uint64_t)c / VLEN];
    int64_t wanted = fan->first + channel;
    /* Where one vector holds whole groups, each channel loads that same, usually aligned one. */
    int64_t start = fan->index[VLEN - 1] + l->p->src.channels <= VLEN ? fan->first : wanted;
    int64_t first = reach == PERMUTED ? min64(start, all_channels - VLEN) : wanted;
    r->index = fan->index + (int32_t)(wanted - first);
    return first;
}

/* `taps` is 0 for a kernel that has no unrolled form. */
INLINE void convolve_as(enum data_type type, enum reach reach, int taps, int stride,
                        const struct line *l, const struct fan *fans)
{
    const struct image *src = &l->p->src;
    const struct window *w = src->windows;
    const int64_t channels = reach == OWN_CHANNEL ? 1 : src->channels;
    const int64_t all_channels = l->p->cols / l->p->group_cols * channels;
    const int64_t line_floats = (taps ? taps : w[2].kernel) * VLEN;
    const int64_t plane_floats = w[1].kernel * line_floats, lines = l->kh.end - l->kh.first;
    const int64_t filter_floats = w[0].kernel * plane_floats;
    const int64_t together = reach == WIDE_GROUP || reach == TWO_GROUPS ? VLEN : 1;
    const uintptr_t plane_step = (uintptr_t)w[0].dilation * (uintptr_t)src->strides[2];
    const uintptr_t line_step = (uintptr_t)w[1].dilation * (uintptr_t)src->strides[3];
    /* The inputs of a whole run that the usual padding leaves inside. */
    const unsigned middle = (1u << ((RUN - 1) * stride + taps - taps / 2)) - (1u << taps / 2);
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
            /* Channels are innermost, since one line's pixels may fill their sets of L1. */
            for (int64_t kd = l->kd.first; kd < l->kd.end; kd++) {
                uintptr_t line = corner + (uintptr_t)kd * plane_step;
                const float *first = weights + kd * plane_floats;
                for (int64_t left = lines; left > 0;
                     left--, line += line_step, first += line_floats)
                    for (int64_t i = 0; i < channels; i += together) {
                        int64_t channel = aim(reach, l, fans, c, i, all_channels, &r);
                        uintptr_t at = line + (uintptr_t)(channel * type_size(type));
                        const float *weight = first + i * filter_floats;
                        if (reach == WIDE_GROUP || reach == TWO_GROUPS)
                            add_channels(reach, taps, stride, sum, at, weight, filter_floats, &r);
                        else if (taps && (r.inside & middle) == middle)
                            add_taps(type, reach, taps, stride, middle, sum, at, weight, &r);
                        else if (taps)
                            add_taps(type, reach, taps, stride, 0, sum, at, weight, &r);
                        else
                            add_any_taps(type, reach, &w[2], sum, at, weight, &r);
                    }
            }
            weights += channels * filter_floats;
            if (reach == OWN_CHANNEL && l->p->prefetches)
                prefetch_next_line(l, done, c);
            if (reach == TWO_GROUPS)
                UNROLLED_FOR (int i = 0; i < RUN; i++)
                    sum[i] = deinterleave(sum[i]);
            store_run(sum, l, done, c);
        }
    }
}

/* The forms that are compiled, as (type, reach, taps, stride). The first that fits is taken. */
// clang-format off
#define FORMS(X)                   \
    X(TYPE_F32, OWN_CHANNEL, 3, 1) \
    X(TYPE_F32, OWN_CHANNEL, 5, 1) \
    X(TYPE_F32, OWN_CHANNEL, 7, 1) \
    X(TYPE_F32, OWN_CHANNEL, 3, 2) \
    X(TYPE_F32, OWN_CHANNEL, 5, 2) \
    X(TYPE_F32, WIDE_GROUP, 3, 1)  \
    X(TYPE_F32, WIDE_GROUP, 3, 2)  \
    X(TYPE_F32, ONE_GROUP, 3, 1)   \
    X(TYPE_F32, ONE_GROUP, 3, 2)   \
    X(TYPE_F32, ONE_GROUP, 0, 0)   \
    X(TYPE_F32, TWO_GROUPS, 3, 1)  \
    X(TYPE_F32, TWO_GROUPS, 3, 2)  \
    X(TYPE_F32, PERMUTED, 3, 1)    \
    X(TYPE_F32, PERMUTED, 3, 2)    \
    X(TYPE_U8, PERMUTED, 3, 1)     \
    FOR_SOURCES(X, PERMUTED)       \
    FOR_SOURCES(X, OWN_CHANNEL)
#define FOR_SOURCES(X, reach) \
    X(TYPE_F32, reach, 0, 0) X(TYPE_BF16, reach, 0, 0) X(TYPE_U8, reach, 0, 0) X(TYPE_S8, reach, 0, 0)
// clang-format on
#define DEFINE_FORM(type, reach, taps, stride)                                                     \
    static void convolve_##type##_##reach##_##taps##_##stride(const struct line *l, void *fans)    \
    {                                                                                              \
        convolve_as(type, reach, taps, stride, l, fans);                                           \
    }

FORMS(DEFINE_FORM)

static void convolve_scattered(const struct line *l, void *fans)
{
    convolve_as(l->p->src.type, SCATTERED, 0, 0, l, fans);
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

/* Fills in the fans, where the lanes need them. */
static enum reach plan_reach(const struct depthwise_params *p, int64_t col, int64_t cols,
                             struct fan *fans)
{
    int64_t channels = p->src.channels, widest = 0;
    if (p->group_cols == 1 && channels == 1 && cols % VLEN == 0)
        return OWN_CHANNEL;
    const struct window *w = &p->src.windows[2];
    int is_usual = p->src.type == TYPE_F32 && w->kernel == 3 && w->stride <= 2 && w->dilation == 1;
    if (is_usual && p->group_cols == VLEN / 2 && channels == VLEN / 2 && p->cols % VLEN == 0)
        return TWO_GROUPS;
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
        return is_usual && channels % VLEN == 0 ? WIDE_GROUP : ONE_GROUP;
    return widest < VLEN && p->cols / p->group_cols * channels >= VLEN ? PERMUTED : SCATTERED;
}

KERNEL(small_groups, depthwise_params)
{
    struct fan fans[DEPTHWISE_MAX_COLS / VLEN];
    struct line l;
    start_item(&l, p, ctx, item);
    convolve_lines(&l, form_for(&p->src, plan_reach(p, l.col, l.cols, fans)), fans);
}
