#include "include/softmax.h"
#include "reference.h"

KERNEL(reference_softmax, reference_softmax_params)
{
    int64_t first = item * p->length, end = first + p->length;
    double largest = -0x1p128, sum = 0;
    for (int64_t i = first; i < end; i++)
        largest = fmax(largest, tensor_element(ctx, &p->data, i));
    for (int64_t i = first; i < end; i++)
        sum += exp(tensor_element(ctx, &p->data, i) - largest);
    for (int64_t i = first; i < end; i++) {
        double y = tensor_element(ctx, &p->data, i) - largest - (sum == 0 ? 0 : log(sum));
        reference_finish(&p->epilogue, ctx, i, p->log ? y : exp(y));
    }
}

KERNEL(reference_softmax_backward, reference_softmax_params)
{
    int64_t first = item * p->length, end = first + p->length;
    double sum = 0;
    for (int64_t i = first; i < end; i++)
        sum +=
            tensor_element(ctx, &p->diff_dst, i) * (p->log ? 1 : tensor_element(ctx, &p->data, i));
    for (int64_t i = first; i < end; i++) {
        double y = tensor_element(ctx, &p->data, i), diff = tensor_element(ctx, &p->diff_dst, i);
        reference_finish(&p->epilogue, ctx, i, p->log ? diff - exp(y) * sum : y * (diff - sum));
    }
}
