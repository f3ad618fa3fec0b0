#include "include/copy.h"
#include "reference.h"

KERNEL(reference_copy, reference_copy_params)
{
    for (int64_t i = item * p->block; i < min64((item + 1) * p->block, p->count); i++)
        convert_scalar(p->src.type, tensor_address(ctx, &p->src, tensor_offset(&p->src, i)),
                       p->dst.type, tensor_address(ctx, &p->dst, tensor_offset(&p->dst, i)),
                       p->is_cast);
}
