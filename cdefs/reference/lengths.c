#include "include/lengths.h"
#include "reference.h"

KERNEL(check_lengths, lengths_params)
{
    int64_t *checked = at(ctx, p->checked);
    for (int64_t i = 0; i < p->lengths.dims[0]; i++) {
        double length = tensor_element(ctx, &p->lengths, i);
        if (length < 0 || length > (double)p->most) {
            *ctx->fault = (struct fault){1, i, length};
            return;
        }
        checked[i] = (int64_t)length;
    }
}
