#include "include/copy.h"
#include "simd.h"

KERNEL(copy, copy_params)
{
    int last = p->rank - 1;
    int64_t first = take_digit(&item, ceil_div(p->dims[last], p->block)) * p->block;
    int64_t end = min64(first + p->block, p->dims[last]);
    const char *src = at(ctx, p->src);
    char *dst = at(ctx, p->dst);
    src += strided_offset(item, last, p->dims, p->src_strides) * p->size;
    dst += strided_offset(item, last, p->dims, p->dst_strides) * p->size;
    for (int64_t i = first; i < end; i++)
        memcpy(dst + i * p->dst_strides[last] * p->size, src + i * p->src_strides[last] * p->size,
               (size_t)p->size);
}

KERNEL(zero, zero_params)
{
    int64_t first = item * p->block;
    memset((char *)at(ctx, p->dst) + first, 0, (size_t)min64(p->block, p->bytes - first));
}
