/* Depthwise convolution, with one channel in each group. Each input line is widened to f32 and
 * padded once, into a ring of line buffers that stays in L1. The ring is laid out as
 * [line][vector][pixel], so each tap is at a constant offset and needs no bounds check. */
#include "kernels/depthwise/depthwise.h"

struct ring {
    float *data;
    int64_t next_y; /* the first line that has not been loaded */
    int64_t line_floats, vector_floats;
};

INLINE void load_line_as(enum data_type type, const struct line *l, const char *src, float *dst,
                         int64_t pixels, int64_t vector_floats)
{
    const int64_t step = l->p->src.strides[4], size = VLEN * type_size(type);
    const vf32 zero_point = l->zero_point;
    int64_t left = l->cols;
    for (; left >= SPAN; left -= SPAN, src += 4 * size, dst += 4 * vector_floats) {
        const char *from = src;
        for (float *to = dst, *end = dst + pixels * VLEN; to != end; to += VLEN, from += step)
            UNROLLED_FOR (int v = 0; v < 4; v++) {
                vf32 x = vf32_load_as(type, from + v * size);
                vf32_store(to + v * vector_floats, centred(type, x, zero_point));
            }
    }
    for (; left > 0; left -= VLEN, src += size, dst += vector_floats)
        for (int64_t i = 0; i < pixels; i++) {
            vf32 x = vf32_load_as_upto(type, src + i * step, left);
            vf32_store(dst + i * VLEN, centred(type, x, zero_point));
        }
}

NOINLINE void load_line(const struct line *l, const struct ring *r, int64_t z, int64_t y,
                        float *dst)
{
    const struct image *src = &l->p->src;
    struct range xs = range_inside(l->corner.x, 1, l->p->ring_pixels, src->windows[2].input);
    const char *from =
        (const char *)(l->image + point_offset(src, (struct point){z, y, l->corner.x + xs.first}) +
                       (uintptr_t)(l->col * type_size(src->type)));
#define LOAD(type)                                                                                 \
    load_line_as(type, l, from, dst + xs.first * VLEN, xs.end - xs.first, r->vector_floats)
    FOR_TYPE(src->type, LOAD)
}

/* Loading never writes over the padding at the ends of a line. */
static void clear_padding(const struct line *l, const struct ring *r)
{
    const struct depthwise_params *p = l->p;
    const struct window *w = p->src.windows;
    struct range xs = range_inside(l->corner.x, 1, p->ring_pixels, w[2].input);
    float *end = r->data + w[0].kernel * p->ring_lines * r->line_floats;
    for (int64_t x = 0; x < p->ring_pixels; x++)
        if (x < xs.first || x >= xs.end)
            for (float *pixels = r->data; pixels < end; pixels += r->vector_floats)
                vf32_store(pixels + x * VLEN, (vf32){0});
}

struct taps {
    const float *inputs, *weights;
};

/* Loads the input lines that this output line needs and that the ring lacks. Also lists the lines
 * of taps that are inside the image. */
static int64_t advance(const struct line *l, struct ring *r, struct taps *taps)
{
    const struct depthwise_params *p = l->p;
    const struct window *w = p->src.windows;
    int64_t count = 0, end = min64(l->corner.y + p->ring_lines, w[1].input);
    for (int64_t kd = l->kd.first; kd < l->kd.end; kd++) {
        float *plane = r->data + kd * p->ring_lines * r->line_floats;
        for (int64_t y = max64(r->next_y, l->corner.y); y < end; y++)
            load_line(l, r, l->corner.z + kd * w[0].dilation, y,
                      plane + y % p->ring_lines * r->line_floats);
        for (int64_t kh = l->kh.first; kh < l->kh.end; kh++)
            taps[count++] = (struct taps){
                plane + (l->corner.y + kh * w[1].dilation) % p->ring_lines * r->line_floats,
                l->weights + (kd * w[1].kernel + kh) * w[2].kernel * VLEN};
    }
    r->next_y = max64(r->next_y, end);
    return count;
}

/* `taps` is 0 for a kernel that has no unrolled form. */
INLINE void add_taps(int taps, int stride, const struct window *along, vf32 sum[RUN],
                     const float *inputs, const float *w)
{
    vf32 weights[7];
    OPAQUE(inputs);
    OPAQUE(w);
    UNROLLED_FOR (int k = 0; k < taps; k++)
        weights[k] = vf32_load(w + k * VLEN);
    UNROLLED_FOR (int i = 0; i < (RUN - 1) * stride + taps; i++)
        add_input(taps, stride, sum, i, vf32_load(inputs + i * VLEN), weights);
    for (int64_t k = 0; !taps && k < along->kernel; k++, inputs += along->dilation * VLEN) {
        vf32 weight = vf32_load(w + k * VLEN);
        UNROLLED_FOR (int i = 0; i < RUN; i++)
            ACCUMULATE(sum[i], vf32_load(inputs + i * along->stride * VLEN), weight);
    }
}

INLINE void convolve_as(int taps, int stride, const struct line *line, struct ring *r)
{
    struct taps lines[DEPTHWISE_MAX_LINES];
    const struct taps *end = lines + advance(line, r, lines);
    const struct line l = *line;
    const struct window *w = l.p->src.windows, along = w[2];
    const int64_t filter_floats = w[0].kernel * w[1].kernel * w[2].kernel * VLEN;
    const int64_t vector_floats = r->vector_floats;
    for (int64_t done = 0; done < l.width; done += RUN) {
        int64_t input = done * along.stride * VLEN, filter = 0;
        for (int64_t c = 0; c < l.cols;
             c += VLEN, input += vector_floats, filter += filter_floats) {
            vf32 sum[RUN];
            UNROLLED_FOR (int i = 0; i < RUN; i++)
                sum[i] = (vf32){0};
            for (const struct taps *t = lines; t != end; t++)
                add_taps(taps, stride, &along, sum, t->inputs + input, t->weights + filter);
            if (l.p->prefetches)
                prefetch_next_line(line, done, c);
            store_run(sum, line, done, c);
        }
    }
}

/* The forms that are compiled, as (taps, stride). */
#define FORMS(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)
#define DEFINE_FORM(taps, stride)                                                                  \
    static void convolve_##taps##_##stride(const struct line *l, void *ring)                       \
    {                                                                                              \
        convolve_as(taps, stride, l, ring);                                                        \
    }

FORMS(DEFINE_FORM)
DEFINE_FORM(0, 0)

static line_fn *form_for(const struct window *w)
{
#define TRY_FORM(taps, step)                                                                       \
    if (w->kernel == taps && w->stride == step && w->dilation == 1)                                \
        return convolve_##taps##_##step;
    FORMS(TRY_FORM)
    return convolve_0_0;
}

KERNEL(depthwise, depthwise_params)
{
    struct line l;
    start_item(&l, p, ctx, item);
    struct ring r = {at(ctx, p->ring), 0, ceil_div(l.cols, VLEN) * p->ring_pixels * VLEN,
                     p->ring_pixels * VLEN};
    clear_padding(&l, &r);
    convolve_lines(&l, form_for(&p->src.windows[2]), &r);
}
