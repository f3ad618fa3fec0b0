/* Sums of products in double precision, which holds any s32 sum exactly. */
#include "include/reference_product.h"
#include "reference.h"

static double zero_point(const struct epilogue *e, const struct context *ctx, int operand,
                         int64_t index)
{
    return operand ? reference_operand(e, ctx, operand, index) : 0;
}

static inline double element(const struct context *ctx, const struct tensor *t, int64_t a,
                             int64_t b, const int64_t *place)
{
    const int64_t *s = t->strides;
    return tensor_load(ctx, t,
                       a * s[0] + b * s[1] + place[0] * s[2] + place[1] * s[3] + place[2] * s[4]);
}

static void unravel(int64_t index, const int64_t *dims, int rank, int64_t *digits)
{
    for (int d = rank - 1; d >= 0; d--)
        digits[d] = take_digit(&index, dims[d]);
}

/* Finds the input that an output's tap reads, and returns whether it is inside the image. */
static int input_of(const struct window *w, const int64_t *output, const int64_t *tap,
                    int64_t *input)
{
    for (int d = 0; d < 3; d++) {
        input[d] = output[d] * w[d].stride - w[d].before + tap[d] * w[d].dilation;
        if (input[d] < 0 || input[d] >= w[d].input)
            return 0;
    }
    return 1;
}

static int output_of(const struct window *w, const int64_t *input, const int64_t *tap,
                     int64_t *output)
{
    for (int d = 0; d < 3; d++) {
        int64_t distance = input[d] + w[d].before - tap[d] * w[d].dilation;
        output[d] = distance / w[d].stride;
        if (distance < 0 || distance % w[d].stride || output[d] >= w[d].output)
            return 0;
    }
    return 1;
}

static double weight_gradient(const struct reference_convolution_params *p,
                              const struct context *ctx, const int64_t *at)
{
    const int64_t *dims = p->y.dims;
    int64_t channel = at[0] / (dims[1] / p->groups) * p->w.dims[1] + at[1], output[3], input[3];
    double sum = 0;
    for (int64_t pixel = 0; dims[0] && pixel < dims[2] * dims[3] * dims[4]; pixel++) {
        unravel(pixel, dims + 2, 3, output);
        if (input_of(p->windows, output, at + 2, input))
            for (int64_t n = 0; n < dims[0]; n++)
                sum +=
                    element(ctx, &p->x, n, channel, input) * element(ctx, &p->y, n, at[0], output);
    }
    return sum;
}

static double activation(const struct reference_convolution_params *p, const struct context *ctx,
                         const int64_t *at, int64_t index)
{
    double z = zero_point(&p->epilogue, ctx, p->src_zero_point, index);
    double v = zero_point(&p->epilogue, ctx, p->weights_zero_point, index), sum = 0;
    const int64_t *dims = p->w.dims;
    int64_t ic = dims[1], oc = dims[0] / p->groups, tap[3], place[3];
    /* An input is reached by no more taps than there are outputs, however large the kernel. */
    int64_t lowest[3] = {0}, taps[3] = {dims[2], dims[3], dims[4]};
    for (int d = 0; d < 3 && p->direction == CONVOLUTION_ADJOINT; d++) {
        const struct window *w = &p->windows[d];
        int64_t reach = at[2 + d] + w->before;
        lowest[d] = max64(0, (reach - (w->output - 1) * w->stride) / w->dilation);
        taps[d] = max64(0, min64(taps[d], reach / w->dilation + 1) - lowest[d]);
    }
    for (int64_t t = 0; ic && oc && t < taps[0] * taps[1] * taps[2]; t++) {
        unravel(t, taps, 3, tap);
        for (int d = 0; d < 3; d++)
            tap[d] += lowest[d];
        if (p->direction == CONVOLUTION_FORWARD && input_of(p->windows, at + 2, tap, place))
            for (int64_t c = 0, first = at[1] / oc * ic; c < ic; c++)
                sum += (element(ctx, &p->x, at[0], first + c, place) - z) *
                       (element(ctx, &p->w, at[1], c, tap) - v);
        if (p->direction == CONVOLUTION_ADJOINT && output_of(p->windows, at + 2, tap, place))
            for (int64_t first = at[1] / ic * oc, c = first, own = at[1] % ic; c < first + oc; c++)
                sum += (element(ctx, &p->y, at[0], c, place) - z) *
                       (element(ctx, &p->w, c, own, tap) - v);
    }
    return sum;
}

KERNEL(reference_convolution, reference_convolution_params)
{
    const struct tensor *result = p->direction == CONVOLUTION_FORWARD   ? &p->y
                                  : p->direction == CONVOLUTION_ADJOINT ? &p->x
                                                                        : &p->w;
    for (int64_t i = item * p->block; i < min64((item + 1) * p->block, p->count); i++) {
        int64_t at[5];
        unravel(i, result->dims, 5, at);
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
