/* Grows a cache. It only moves bytes, so every instruction set uses these. */
#include "include/append.h"
#include "reference.h"

/* A fault's `index` is the number that is wrong, and its `value` the rows of the result. */
KERNEL(check_append, append_params)
{
    const s64 *rows = at(ctx, p->rows), *starts = at(ctx, p->starts);
    for (int64_t i = 0; i < p->updates.dims[0]; i++)
        if (starts[i] < 0 || starts[i] > rows[1] - p->updates.dims[2])
            *ctx->fault = (struct fault){APPEND_BAD_START, starts[i], (double)rows[1]};
    if (rows[0] > rows[1])
        *ctx->fault = (struct fault){APPEND_SHRINKS, rows[0], (double)rows[1]};
}

KERNEL(append, append_params)
{
    const struct tensor *u = &p->updates;
    const s64 *rows = at(ctx, p->rows);
    const int64_t part = take_digit(&item, APPEND_PARTS), width = p->row_bytes;
    const int64_t first = rows[1] * part / APPEND_PARTS, end = rows[1] * (part + 1) / APPEND_PARTS;
    const int64_t kept = max64(first, min64(end, rows[0]));
    char *dst = (char *)at(ctx, p->dst) + item * rows[1] * width;
    if (kept > first)
        memcpy(dst + first * width, (char *)at(ctx, p->src) + (item * rows[0] + first) * width,
               (size_t)((kept - first) * width));
    memset(dst + kept * width, 0, (size_t)((end - kept) * width));

    const int64_t head = take_digit(&item, u->dims[1]), start = ((s64 *)at(ctx, p->starts))[item];
    for (int64_t row = max64(first, start); row < min64(end, start + u->dims[2]); row++) {
        int64_t offset =
            item * u->strides[0] + head * u->strides[1] + (row - start) * u->strides[2];
        memcpy(dst + row * width, (char *)at(ctx, u->at) + offset * type_size(u->type),
               (size_t)width);
    }
}
