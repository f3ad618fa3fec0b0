/* Joins short rows. An item fills a block of dst from many sources, while it is in the cache. */
#include "include/concat.h"
#include "kernels/copy/items.h"
#include "kernels/rowwise/rows.h"

KERNEL(concat, concat_params)
{
    struct patch b = take_patch(&p->grid, &item);
    int64_t stride = p->row_bytes, rows = b.rows;
    for (const struct concat_part *part = p->parts + b.col; b.cols > 0; b.cols--, part++) {
        int64_t bytes = part->bytes;
        const char *from = (const char *)at(ctx, part->src) + b.row * bytes;
        char *to = (char *)at(ctx, p->dst) + b.row * stride + part->offset;
#define EACH_ROW(move, size)                                                                       \
    _Pragma("GCC unroll 4") for (int64_t r = 0; r < rows; r++)                                     \
        move(to + r * stride, from + r * (size), size);                                            \
    break
        switch (bytes) {
        case 1: EACH_ROW(memcpy, 1);
        case 2: EACH_ROW(memcpy, 2);
        case 4: EACH_ROW(memcpy, 4);
        case 8: EACH_ROW(memcpy, 8);
        case 16: EACH_ROW(memcpy, 16);
        default: EACH_ROW(copy_run, bytes);
        }
    }
}
