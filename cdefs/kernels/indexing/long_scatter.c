/* A scatter that may add very many updates to one slice. Every so often, such a slice's sums move
 * to double precision and start again. */
#include "include/long_scatter.h"
#include "kernels/rowwise/cursor.h"

INLINE int64_t from_start(int64_t index, int64_t length)
{
    return index + (length & (index >> 63));
}

INLINE void add_row(const struct long_scatter_params *p, const struct context *ctx,
                    const struct cursor *c, int64_t cols)
{
    struct gather_params s = p->scatter;
    struct slice_count *counts = at(ctx, p->counts);
    int64_t *owners = at(ctx, p->owners), used = 0;
    double *totals = at(ctx, p->totals);
    const f32 *updates = (const f32 *)c->at[0];
    f32 *table = (f32 *)c->at[1];
    const s64 *indices = (const s64 *)c->at[2];
    int64_t update_step = s.walk.operands[0].col_stride, step = s.walk.operands[1].col_stride;
    if (s.length <= 4 * s.count)
        memset(counts, 0, (size_t)s.length * sizeof *counts);
    else
        for (int64_t k = 0; k < s.count; k++)
            counts[from_start(indices[k * s.index_stride], s.length)] = (struct slice_count){0};

    for (int64_t k = 0; k < s.count; k++, updates += s.list_stride) {
        int64_t index = from_start(indices[k * s.index_stride], s.length);
        f32 *sums = table + index * s.table_stride;
        if (cols > 1 && step == 1 && update_step == 1)
            FOR_VECTORS(
                0, cols,
                vf32_store_upto(sums + i,
                                vf32_load_upto(sums + i, n) + vf32_load_upto(updates + i, n), n));
        else
            for (int64_t i = 0; i < cols; i++)
                sums[i * step] += updates[i * update_step];
        struct slice_count *count = &counts[index];
        if (++count->terms < SCATTER_TERMS)
            continue;
        if (!count->row) {
            memset(totals + used * cols, 0, (size_t)cols * sizeof *totals);
            owners[used++] = index, count->row = (int32_t)used;
        }
        for (int64_t i = 0; i < cols; i++)
            totals[(count->row - 1) * cols + i] += sums[i * step], sums[i * step] = 0;
        count->terms = 0;
    }

    for (int64_t row = 0; row < used; row++)
        for (int64_t i = 0; i < cols; i++) {
            f32 *sum = table + owners[row] * s.table_stride + i * step;
            *sum = (float)(*sum + totals[row * cols + i]);
        }
}

KERNEL(long_scatter, long_scatter_params)
{
    FOR_ROWS (c, &p->scatter.walk, ctx, item, 3)
        if (c.cols == 1)
            add_row(p, ctx, &c, 1);
        else
            add_row(p, ctx, &c, c.cols);
}
