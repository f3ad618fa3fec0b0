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

/* `rows` slices of `bytes` each, evenly spaced in the cursor. */
NOINLINE void gather_runs(struct axis a, const struct cursor *c, int64_t rows, int64_t bytes)
{
    char *to = c->at[0];
    const char *table = c->at[1], *index = c->at[2];
    int64_t to_step = c->steps[0], table_step = c->steps[1], index_step = c->steps[2];
    /* The processor cannot guess where a slice starts, so that is fetched a few slices ahead. */
    int64_t ahead = bytes < 512 ? 8 : 1, fetched = min64(bytes, 256);
    for (; rows > 0; rows--, to += to_step, table += table_step, index += index_step) {
        if (rows > ahead) {
            const char *next = table + ahead * table_step +
                               offset_of(a, *(const s64 *)(index + ahead * index_step));
            for (int64_t byte = 0; byte < fetched; byte += 64)
                __builtin_prefetch(next + byte);
        }
        const char *from = table + offset_of(a, *(const s64 *)index);
        if (bytes >= 1024)
            memcpy(to, from, (size_t)bytes);
        else
            copy_run(to, from, bytes);
    }
}

INLINE void gather_rows(int64_t size, const struct gather_params *p, const struct context *ctx,
                        int64_t item)
{
    struct axis a = {p->length, p->table_stride * size};
    FOR_ROWS (c, &p->walk, ctx, item, 3) {
        struct line l = along_row(&p->walk, &c, size);
        if (is_run(l, size)) {
            int64_t more = min64(c.even, c.end - c.row - 1);
            gather_runs(a, &c, more + 1, l.count * size);
            c.row += more, c.even = 0;
        } else if (l.list_step == size && l.index_step == 1 && !l.table_step && a.stride == size) {
            _Pragma("GCC unroll 4") for (int64_t i = 0; i < l.count; i++) memcpy(
                l.list + i * size, l.table + offset_of((struct axis){a.length, size}, l.indices[i]),
                (size_t)size);
        } else {
            for (; l.count > 0; l.count--, l.list += l.list_step, l.table += l.table_step,
                                l.indices += l.index_step)
                memcpy(l.list, l.table + offset_of(a, *l.indices), (size_t)size);
        }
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

/* Many indices are screened on all threads, so that the check reads only the blocks with a fault.
 */
KERNEL(screen_indices, check_indices_params)
{
    const s64 *indices = (const s64 *)at(ctx, p->indices) + item * p->block;
    int64_t count = min64(p->block, p->count - item * p->block);
    uint64_t length = (uint64_t)p->length;
    vu64 signs = {0};
    for (int64_t i = 0; i < count; i += VLEN / 2) {
        vu64 shifted = (vu64)vu8_load_upto(indices + i, 8 * (count - i)) + length;
        signs |= shifted | (2 * length - 1 - shifted);
    }
    ((u8 *)at(ctx, p->suspect))[item] = (u8)vs32_any((vs32)((vs64)signs < 0));
}
