/* Sums of products in double precision, which holds any s32 sum exactly. */
#include "include/reference_product.h"
#include "reference.h"

static double zero_point(const struct epilogue *e, const struct context *ctx, int operand,
                         int64_t index)
{
    return operand ? reference_operand(e, ctx, operand, index) : 0;
}

/* Elements of a tensor that are `step` apart, each less a zero point. */
struct line {
    const struct tensor *tensor;
    int64_t first, step;
    double zero_point;
};

INLINE double dot_as(enum data_type a_type, enum data_type b_type, const struct context *ctx,
                     struct line a, struct line b, int64_t count)
{
    const void *a_data = at(ctx, a.tensor->at), *b_data = at(ctx, b.tensor->at);
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (load_scalar(a_type, a_data, a.first + i * a.step) - a.zero_point) *
               (load_scalar(b_type, b_data, b.first + i * b.step) - b.zero_point);
    return sum;
}

/* The usual types get loops of their own, which makes checking a real network bearable. */
INLINE double dot(const struct context *ctx, struct line a, struct line b, int64_t count)
{
    if (a.tensor->type == TYPE_F32 && b.tensor->type == TYPE_F32)
        return dot_as(TYPE_F32, TYPE_F32, ctx, a, b, count);
    if (a.tensor->type == TYPE_U8 && b.tensor->type == TYPE_S8)
        return dot_as(TYPE_U8, TYPE_S8, ctx, a, b, count);
    if (a.tensor->type == TYPE_S8 && b.tensor->type == TYPE_S8)
        return dot_as(TYPE_S8, TYPE_S8, ctx, a, b, count);
    return dot_as(a.tensor->type, b.tensor->type, ctx, a, b, count);
}

INLINE int64_t offset_of(const struct tensor *t, int64_t a, int64_t b, int64_t z, int64_t y,
                         int64_t x)
{
    const int64_t *s = t->strides;
    return a * s[0] + b * s[1] + z * s[2] + y * s[3] + x * s[4];
}

/* The input that an output's tap reads, or -1 if that is padding. */
static int64_t input_of(const struct window *w, int64_t output, int64_t tap)
{
    int64_t input = output * w->stride - w->before + tap * w->dilation;
    return input >= 0 && input < w->input ? input : -1;
}

/* The output whose tap reads an input, or -1 if there is none. */
static int64_t output_of(const struct window *w, int64_t input, int64_t tap)
{
    int64_t distance = input + w->before - tap * w->dilation, output = distance / w->stride;
    return distance >= 0 && distance % w->stride == 0 && output < w->output ? output : -1;
}

static double weight_gradient(const struct reference_convolution_params *p,
                              const struct context *ctx, const int64_t *at)
{
    const struct window *w = p->windows;
    int64_t channel = at[0] / (p->y.dims[1] / p->groups) * p->w.dims[1] + at[1];
    int64_t first = 0, end = p->x.dims[0] && w[0].output && w[1].output ? w[2].output : 0;
    while (first < end && input_of(&w[2], first, at[4]) < 0)
        first++;
    while (first < end && input_of(&w[2], end - 1, at[4]) < 0)
        end--;
    int64_t x = input_of(&w[2], first, at[4]), x_step = end - first > 1 ? w[2].stride : 0;
    double sum = 0;
    for (int64_t n = 0; first < end && n < p->x.dims[0]; n++)
        for (int64_t d = 0; d < w[0].output; d++)
            for (int64_t h = 0; h < w[1].output; h++) {
                int64_t z = input_of(&w[0], d, at[2]), y = input_of(&w[1], h, at[3]);
                if (z < 0 || y < 0)
                    continue;
                struct line a = {&p->x, offset_of(&p->x, n, channel, z, y, x),
                                 x_step * p->x.strides[4], 0};
                struct line b = {&p->y, offset_of(&p->y, n, at[0], d, h, first), p->y.strides[4],
                                 0};
                sum += dot(ctx, a, b, end - first);
            }
    return sum;
}

static double activation(const struct reference_convolution_params *p, const struct context *ctx,
                         const int64_t *at, int64_t index)
{
    int is_forward = p->direction == CONVOLUTION_FORWARD;
    int64_t (*source_of)(const struct window *, int64_t, int64_t) =
        is_forward ? input_of : output_of;
    const struct tensor *source = is_forward ? &p->x : &p->y;
    const struct window *w = p->windows;
    int64_t ic = p->w.dims[1], oc = p->w.dims[0] / p->groups, count = is_forward ? ic : oc;
    int64_t channel = at[1] / (is_forward ? oc : ic) * count;
    int64_t filter = is_forward ? at[1] : channel, own = is_forward ? 0 : at[1] % ic;
    struct line a = {source, 0, source->strides[1],
                     zero_point(&p->epilogue, ctx, p->src_zero_point, index)};
    struct line b = {&p->w, 0, p->w.strides[is_forward],
                     zero_point(&p->epilogue, ctx, p->weights_zero_point, index)};

    /* An input is reached by no more taps than there are outputs, however large the kernel. */
    int64_t first[3] = {0}, end[3] = {count ? w[0].kernel : 0, w[1].kernel, w[2].kernel};
    for (int d = 0; d < 3 && !is_forward; d++) {
        int64_t reach = at[2 + d] + w[d].before;
        first[d] = max64(0, (reach - (w[d].output - 1) * w[d].stride) / w[d].dilation);
        end[d] = min64(end[d], reach / w[d].dilation + 1);
    }
    double sum = 0;
    for (int64_t kd = first[0]; kd < end[0]; kd++)
        for (int64_t kh = first[1], z = source_of(&w[0], at[2], kd); z >= 0 && kh < end[1]; kh++)
            for (int64_t kw = first[2], y = source_of(&w[1], at[3], kh); y >= 0 && kw < end[2];
                 kw++) {
                int64_t x = source_of(&w[2], at[4], kw);
                if (x < 0)
                    continue;
                a.first = offset_of(source, at[0], channel, z, y, x);
                b.first = offset_of(&p->w, filter, own, kd, kh, kw);
                sum += dot(ctx, a, b, count);
            }
    return sum;
}

KERNEL(reference_convolution, reference_convolution_params)
{
    const struct tensor *result = p->direction == CONVOLUTION_FORWARD   ? &p->y
                                  : p->direction == CONVOLUTION_ADJOINT ? &p->x
                                                                        : &p->w;
    for (int64_t i = item * p->block; i < min64((item + 1) * p->block, p->count); i++) {
        int64_t at[5], rest = i;
        for (int d = 4; d >= 0; d--)
            at[d] = take_digit(&rest, result->dims[d]);
        reference_finish(&p->epilogue, ctx, i,
                         result == &p->w ? weight_gradient(p, ctx, at) : activation(p, ctx, at, i));
    }
}

KERNEL(reference_contraction, reference_contraction_params)
{
    for (int64_t i = item * p->block; i < min64((item + 1) * p->block, p->count); i++) {
        double z = zero_point(&p->epilogue, ctx, p->src_zero_point, i);
        double v = zero_point(&p->epilogue, ctx, p->weights_zero_point, i), sum = 0;
        int64_t a = tensor_offset(&p->a, i), b = tensor_offset(&p->b, i);
        for (int64_t k = 0; k < p->terms; k++) {
            int64_t a_step = strided_offset(k, p->reduced_rank, p->reduced_dims, p->a_steps);
            int64_t b_step = strided_offset(k, p->reduced_rank, p->reduced_dims, p->b_steps);
            double y = p->b.type == TYPE_NONE ? 1 : tensor_load(ctx, &p->b, b + b_step) - v;
            sum += (tensor_load(ctx, &p->a, a + a_step) - z) * y;
        }
        reference_finish(&p->epilogue, ctx, i, sum);
    }
}
