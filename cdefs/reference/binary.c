#include "include/binary.h"
#include "reference.h"

static int64_t offset_in(const struct binary_params *p, int operand, int64_t row, int64_t col)
{
    const struct operand *o = &p->operands[operand];
    return strided_offset(row, p->row_rank, p->row_dims, o->row_strides) + col * o->col_stride;
}

/* Each item takes every so-manyth element. */
KERNEL(reference_binary_exact, binary_params)
{
    const struct grid *g = &p->grid;
    const struct operand *o = p->operands;
    int64_t items = ceil_div(g->rows, g->patch_rows) * ceil_div(g->cols, g->patch_cols);
    for (int64_t i = item; i < g->rows * g->cols; i += items) {
        int64_t row = i / g->cols, col = i % g->cols;
        double x = 0;
        for (int k = 1; k < p->count; k++) {
            double y = load_scalar(o[k].type, at(ctx, o[k].at), offset_in(p, k, row, col));
            x = k == 1 ? y : reference_binary(p->algorithm, x, y);
        }
        store_scalar(o->type, at(ctx, o->at), offset_in(p, 0, row, col), x);
    }
}
