#include "include/lengths.h"
#include "reference.h"

KERNEL(check_lengths, lengths_params)
{
    int64_t *checked = at(ctx, p->checked);
    int64_t most = p->most_at.slot ? *(const s64 *)at(ctx, p->most_at) : p->most;
    for (int64_t i = 0; i < p->lengths.dims[0]; i++) {
        double length = tensor_element(ctx, &p->lengths, i);
        if (length < 0 || length > (double)most) {
            *ctx->fault = (struct fault){most + 1, i, length};
            return;
        }
        checked[i] = (int64_t)length;
    }
}
