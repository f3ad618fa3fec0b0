#include "include/depthwise.h"
#include "kernels/output.h"
#include "kernels/pixels.h"

/* Outputs of one line that are summed at once. Staged lines are padded to whole runs. */
enum { RUN = DEPTHWISE_RUN };

/* The inputs of an item: `height` lines of `width` pixels, of which `xs` are inside the image. */
struct area {
    uintptr_t corner;
    int64_t y, height, width;
    struct range xs;
    vf32 zero_point;
    vf32 zeros; /* opaque, so that clearing one or two vectors is no call to memset */
};

/* Which input channels a vector of outputs reads first. */
struct fan {
    int64_t first, count;
    vs32 index;
};

INLINE struct fan fan_of(const struct depthwise_params *p, int64_t col)
{
    struct fan fan = {col / p->group_cols * p->src.channels, 0, {0}};
    for (int i = 0; i < VLEN; i++) {
        int64_t group = min64(col + i, p->cols - 1) / p->group_cols;
        fan.index[i] = (int32_t)(group * p->src.channels - fan.first);
    }
    fan.count = fan.index[VLEN - 1] + 1;
    return fan;
}

INLINE vf32 load_input(enum data_type type, uintptr_t address, int64_t count, vf32 zero_point)
{
    vf32 x = vf32_load_as_upto(type, (const void *)address, count);
    return type_is_integer(type) ? x - zero_point : x;
}

/* One line, with one input channel to each output channel. */
INLINE void stage_channels(enum data_type type, const struct depthwise_params *p,
                           const struct area *a, uintptr_t line, int64_t cols, float *dst)
{
    const int64_t step = p->src.strides[4], size = type_size(type);
    const int64_t vector_stride = p->src.windows[0].kernel * p->plane_stride;
    const struct range xs = a->xs;
    const vf32 zero_point = a->zero_point;
    for (int64_t c = 0; c < cols; c += VLEN, dst += vector_stride) {
        uintptr_t src = line + (uintptr_t)(c * size + xs.first * step);
        if (cols - c >= VLEN)
            for (int64_t x = xs.first; x < xs.end; x++, src += (uintptr_t)step)
                vf32_store(dst + x * VLEN, load_input(type, src, VLEN, zero_point));
        else
            for (int64_t x = xs.first; x < xs.end; x++, src += (uintptr_t)step)
                vf32_store(dst + x * VLEN, load_input(type, src, cols - c, zero_point));
    }
}

/* One line of one plane, with each lane reading its own group's channel. */
INLINE void stage_fanned(enum data_type type, const struct area *a, uintptr_t line, int64_t step,
                         struct fan fan, int64_t readable, float *dst)
{
    const struct range xs = a->xs;
    uintptr_t src = line + (uintptr_t)(xs.first * step);
    for (int64_t x = xs.first; x < xs.end; x++, src += (uintptr_t)step) {
        vf32 lanes = {0};
        if (fan.count <= VLEN) {
            lanes = vf32_permute(load_input(type, src, readable, a->zero_point), fan.index);
        } else {
            for (int i = 0; i < VLEN; i++)
                lanes[i] = (float)load_scalar(type, (const void *)src, fan.index[i]);
            lanes -= a->zero_point;
        }
        vf32_store(dst + x * VLEN, lanes);
    }
}

INLINE void stage_line(enum data_type type, const struct depthwise_params *p, const struct area *a,
                       uintptr_t line, int64_t col, int64_t cols, const struct fan *fans,
                       float *dst)
{
    if (!fans) {
        stage_channels(type, p, a, line + (uintptr_t)(col * type_size(type)), cols, dst);
        return;
    }
    int64_t all_channels = p->cols / p->group_cols * p->src.channels;
    for (int64_t c = 0; c < cols; c += VLEN, fans++)
        for (int64_t i = fans->first; i < fans->first + p->src.channels; i++) {
            stage_fanned(type, a, line + (uintptr_t)(i * type_size(type)), p->src.strides[4], *fans,
                         all_channels - i, dst);
            dst += p->src.windows[0].kernel * p->plane_stride;
        }
}

NOINLINE void stage_area(const struct depthwise_params *p, const struct area *a, int64_t z,
                         int64_t col, int64_t cols, float *staged)
{
    const struct window *w = p->src.windows;
    struct fan all_fans[DEPTHWISE_MAX_COLS / VLEN], *fans = NULL;
    if (p->group_cols > 1 || p->src.channels > 1)
        for (int64_t c = 0; c < cols; c += VLEN)
            (fans = all_fans)[c / VLEN] = fan_of(p, col + c);

    int64_t planes = ceil_div(cols, VLEN) * p->src.channels;
    for (int64_t kd = 0; kd < w[0].kernel; kd++, z += w[0].dilation)
        for (int64_t y = 0; y < a->height; y++) {
            float *dst = staged + kd * p->plane_stride + y * p->line_stride;
            int inside =
                (uint64_t)z < (uint64_t)w[0].input && (uint64_t)(a->y + y) < (uint64_t)w[1].input;
            struct range xs = inside ? a->xs : (struct range){0, 0};
            for (int64_t i = 0; i < planes; i++) {
                vf32 *line = (vf32 *)(dst + i * w[0].kernel * p->plane_stride);
                for (int64_t x = 0; x < xs.first; x++)
                    vf32_store((f32 *)(line + x), a->zeros);
                for (int64_t x = xs.end; x < a->width; x++)
                    vf32_store((f32 *)(line + x), a->zeros);
            }
            uintptr_t line = a->corner + point_offset(&p->src, (struct point){z, a->y + y, 0});
#define STAGE(type) stage_line(type, p, a, line, col, cols, fans, dst)
            if (inside)
                FOR_TYPE(p->src.type, STAGE)
        }
}

/* Adds one line of taps to a run. With constant `taps` and `stride`, each input is loaded once. */
INLINE void add_line(vf32 sum[RUN], const float *x, const float *w, int taps, int stride)
{
    vf32 weights[7];
    UNROLL for (int k = 0; k < taps; k++) weights[k] = vf32_load(w + k * VLEN);
    UNROLL for (int i = 0; i < (RUN - 1) * stride + taps; i++)
    {
        vf32 input = vf32_load(x + i * VLEN);
        UNROLL for (int k = 0; k < taps;
                    k++) if (i >= k && (i - k) % stride == 0 && (i - k) / stride < RUN)
            sum[(i - k) / stride] = vf32_fma(input, weights[k], sum[(i - k) / stride]);
    }
}

INLINE void add_any_line(vf32 sum[RUN], const float *x, const float *w, const struct window *along)
{
    for (int64_t k = 0; k < along->kernel; k++, x += along->dilation * VLEN) {
        vf32 weight = vf32_load(w + k * VLEN);
        UNROLL for (int i = 0; i < RUN; i++) sum[i] =
            vf32_fma(vf32_load(x + i * along->stride * VLEN), weight, sum[i]);
    }
}

INLINE void store_run(vf32 sum[RUN], const struct tile *to, int64_t row, int64_t col, int64_t count)
{
    const f32 *bias = to->adds[1].data, *addend = to->adds[2].data;
    vf32 add = bias ? vf32_load(bias + col) : vf32_splat(-0.0f);
    vf32 low = vf32_splat(to->low), high = vf32_splat(to->high);
    int64_t stride = to->out_stride;
    f32 *out = (f32 *)to->out + row * stride + col;
    UNROLL for (int i = 0; i < RUN; i++, out += stride) if (i < count)
    {
        vf32 x = sum[i] + add;
        if (addend)
            x += vf32_load(addend + (row + i) * to->adds[2].stride + col);
        vf32_store(out, vf32_clamp(x, low, high));
    }
}

/* One line of `width` outputs. `taps` is 0 for a kernel that has no unrolled form. */
INLINE void convolve_line(int taps, int stride, const struct depthwise_params *p, const float *x,
                          const float *weights, const struct tile *to, int64_t width, int64_t cols)
{
    const struct window *w = p->src.windows;
    const int64_t planes = p->src.channels * w[0].kernel, lines = w[1].kernel;
    const int64_t line_step = w[1].dilation * p->line_stride, plane_stride = p->plane_stride;
    for (int64_t first = 0; first < width; first += RUN, x += RUN * w[2].stride * VLEN) {
        const float *plane = x, *weight = weights;
        for (int64_t c = 0; c < cols; c += VLEN) {
            vf32 sum[RUN];
            UNROLL for (int i = 0; i < RUN; i++) sum[i] = (vf32){0};
            for (int64_t i = 0; i < planes; i++, plane += plane_stride)
                for (int64_t kh = 0; kh < lines; kh++, weight += (taps ? taps : w[2].kernel) * VLEN)
                    if (taps)
                        add_line(sum, plane + kh * line_step, weight, taps, stride);
                    else
                        add_any_line(sum, plane + kh * line_step, weight, &w[2]);
            if (width - first >= RUN && !to->adds[2].data)
                store_run(sum, to, first, c, RUN);
            else
                store_run(sum, to, first, c, width - first);
        }
    }
}

NOINLINE void convolve(const struct depthwise_params *p, const float *x, const float *weights,
                       const struct tile *to, int64_t width, int64_t cols)
{
    const struct window *w = &p->src.windows[2];
#define CASE(taps, step)                                                                           \
    if (w->kernel == taps && w->stride == step && w->dilation == 1) {                              \
        convolve_line(taps, step, p, x, weights, to, width, cols);                                 \
        return;                                                                                    \
    }
    CASE(3, 1)
    CASE(3, 2)
    CASE(5, 1)
    CASE(7, 1)
    convolve_line(0, 0, p, x, weights, to, width, cols);
}

KERNEL(depthwise, depthwise_params)
{
    const struct window *w = p->src.windows;
    const struct output *o = &p->output;
    int64_t col = take_digit(&item, ceil_div(p->cols, p->block_cols)) * p->block_cols;
    int64_t x0 = take_digit(&item, ceil_div(w[2].output, p->block_width)) * p->block_width;
    int64_t y0 = take_digit(&item, ceil_div(w[1].output, p->block_height)) * p->block_height;
    int64_t first_row = (item * w[1].output + y0) * w[2].output + x0;
    int64_t z = take_digit(&item, w[0].output), n = item;
    int64_t cols = min64(p->block_cols, p->cols - col);
    int64_t width = min64(p->block_width, w[2].output - x0);
    int64_t height = min64(p->block_height, w[1].output - y0);

    int64_t left = x0 * w[2].stride - w[2].before;
    struct area a = {
        .corner = (uintptr_t)at(ctx, p->src.at) + (uintptr_t)(n * p->src.strides[0]) +
                  point_offset(&p->src, (struct point){0, 0, left}),
        .y = y0 * w[1].stride - w[1].before,
        .height = (height - 1) * w[1].stride + (w[1].kernel - 1) * w[1].dilation + 1,
        .width =
            (ceil_div(width, RUN) * RUN - 1) * w[2].stride + (w[2].kernel - 1) * w[2].dilation + 1,
    };
    a.xs = range_inside(left, 1, a.width, w[2].input);
    if (o->src_zero_point)
        a.zero_point = vf32_from_s32(
            vs32_splat(*(const s32 *)operand_at(&o->epilogue, ctx, o->src_zero_point, 0, 0)));
    float *staged = at(ctx, p->staged);
    stage_area(p, &a, z * w[0].stride - w[0].before, col, cols, staged);

    int64_t depth = p->src.channels * w[0].kernel * w[1].kernel * w[2].kernel;
    const float *weights = (const float *)at(ctx, p->weights) + col * depth;
    /* Lines that follow each other in the result are finished together. */
    int64_t together = width == w[2].output ? height : 1;
    for (int64_t y = 0; y < height; y += together) {
        struct block b = {at(ctx, p->sums), p->block_cols, first_row + y * w[2].output,
                          together * width, col,           cols};
        struct tile to;
        int stored = !type_is_integer(p->src.type) && output_from_tile(o, ctx, &b, &to);
        if (!stored)
            to = (struct tile){
                .low = -INFINITY, .high = INFINITY, .out = b.data, .out_stride = b.stride};
        for (int64_t i = y; i < y + together; i++) {
            convolve(p, staged + i * w[1].stride * p->line_stride, weights, &to, width, cols);
            to.out = (f32 *)to.out + width * to.out_stride;
            if (to.adds[2].data)
                to.adds[2].data = (const f32 *)to.adds[2].data + width * to.adds[2].stride;
        }
        if (!stored)
            output_block(o, ctx, &b, 0);
    }
}
