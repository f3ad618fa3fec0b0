/* Gathers and scatters. An earlier job has checked the indices. */
#include "include/indexing.h"
#include "kernels/copy/items.h"
#include "kernels/rowwise/cursor.h"

/* `count` pairs of elements. The steps of the list and the table count bytes. */
struct line {
    char *list, *table;
    const s64 *indices;
    int64_t list_step, table_step, index_step, count;
};

/* The indexed axis of the table. `stride` counts bytes. */
struct axis {
    int64_t length, stride;
};

INLINE int64_t offset_of(struct axis a, int64_t index)
{
    return (index + (a.length & (index >> 63))) * a.stride;
}

INLINE struct line along_row(const struct row_walk *w, const struct cursor *c, int64_t size)
{
    const struct operand *o = w->operands;
    return (struct line){c->at[0],
                         c->at[1],
                         (const s64 *)c->at[2],
                         o[0].col_stride * size,
                         o[1].col_stride * size,
                         o[2].col_stride,
                         c->cols};
}

/* Whether the line is one slice, contiguous on both sides. */
INLINE int is_run(struct line l, int64_t size)
{
    return l.index_step == 0 && l.list_step == size && l.table_step == size;
}

INLINE void gather_rows(int64_t size, const struct gather_params *p, const struct context *ctx,
                        int64_t item)
{
    struct axis a = {p->length, p->table_stride * size};
    FOR_ROWS (c, &p->walk, ctx, item, 3) {
        struct line l = along_row(&p->walk, &c, size);
        if (is_run(l, size)) {
            /* The processor cannot guess where the next slice starts. */
            if (c.even) {
                const char *next =
                    l.table + c.steps[1] + offset_of(a, *(const s64 *)(c.at[2] + c.steps[2]));
                for (int64_t byte = 0; byte < min64(l.count * size, 512); byte += 64)
                    __builtin_prefetch(next + byte);
            }
            copy_run(l.list, l.table + offset_of(a, *l.indices), l.count * size);
            continue;
        }
        for (; l.count > 0;
             l.count--, l.list += l.list_step, l.table += l.table_step, l.indices += l.index_step)
            memcpy(l.list, l.table + offset_of(a, *l.indices), (size_t)size);
    }
}

KERNEL(gather, gather_params){
#define GATHER(size) gather_rows(size, p, ctx, item)
    FOR_SIZE(type_size(p->walk.operands[0].type), GATHER)}

INLINE void put_line(int64_t size, struct axis a, struct line l)
{
    if (is_run(l, size)) {
        copy_run(l.table + offset_of(a, *l.indices), l.list, l.count * size);
        return;
    }
    for (; l.count > 0;
         l.count--, l.list += l.list_step, l.table += l.table_step, l.indices += l.index_step)
        memcpy(l.table + offset_of(a, *l.indices), l.list, (size_t)size);
}

/* Integers wrap, as in NumPy. */
INLINE void add_line(enum data_type type, struct axis a, struct line l)
{
    if (type == TYPE_F32 && is_run(l, sizeof(float))) {
        f32 *sum = (f32 *)(l.table + offset_of(a, *l.indices));
        const f32 *term = (const f32 *)l.list;
        FOR_VECTORS(
            0, l.count,
            vf32_store_upto(sum + i, vf32_load_upto(sum + i, n) + vf32_load_upto(term + i, n), n));
        return;
    }
    for (; l.count > 0;
         l.count--, l.list += l.list_step, l.table += l.table_step, l.indices += l.index_step) {
        char *sum = l.table + offset_of(a, *l.indices);
        if (type == TYPE_F32)
            *(f32 *)sum += *(const f32 *)l.list;
        else
            store_wrapped(type, sum, 0,
                          (int64_t)((uint64_t)load_integer(type, sum, 0) +
                                    (uint64_t)load_integer(type, l.list, 0)));
    }
}

/* Adds elements of `type`; or with none, replaces those of `size` bytes. */
INLINE void scatter_rows(enum data_type type, int64_t size, const struct gather_params *p,
                         const struct context *ctx, int64_t item)
{
    struct axis a = {p->length, p->table_stride * size};
    FOR_ROWS (c, &p->walk, ctx, item, 3) {
        struct line l = along_row(&p->walk, &c, size);
        int64_t lines = p->count;
        if (l.count == 1) { /* one line along the indexed axis */
            l = (struct line){l.list, l.table,         l.indices, p->list_stride * size,
                              0,      p->index_stride, lines};
            lines = 1;
        }
        for (; lines > 0; lines--, l.list += p->list_stride * size, l.indices += p->index_stride)
            if (type == TYPE_NONE)
                put_line(size, a, l);
            else
                add_line(type, a, l);
    }
}

/* It accumulates f32 and integers. */
KERNEL(scatter, gather_params)
{
    enum data_type type = p->walk.operands[0].type;
#define PUT(size) scatter_rows(TYPE_NONE, size, p, ctx, item)
#define ADD(type) scatter_rows(type, type_size(type), p, ctx, item)
    if (p->accumulates) {
        SWITCH_TYPE(type, INTEGER_CASES(ADD) TYPE_CASE(TYPE_F32, ADD))
    } else {
        FOR_SIZE(type_size(type), PUT)
    }
}
