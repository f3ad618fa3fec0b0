#include "include/prelu.h"
#include "reference.h"

/* An item is one weight. */
KERNEL(reference_prelu_backward, reference_prelu_params)
{
    double weight = tensor_element(ctx, &p->weights, item), sum = 0;
    for (int64_t i = item * p->sharers; i < (item + 1) * p->sharers; i++) {
        double x = tensor_element(ctx, &p->src, i), diff = tensor_element(ctx, &p->diff_dst, i);
        if (p->diff_src.at.slot)
            tensor_store(ctx, &p->diff_src, tensor_offset(&p->diff_src, i),
                         x > 0 ? diff : diff * weight);
        sum += x > 0 ? 0 : diff * x;
    }
    if (p->diff_weights.at.slot)
        tensor_store(ctx, &p->diff_weights, tensor_offset(&p->diff_weights, item), sum);
}
