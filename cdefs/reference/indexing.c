#include "include/indexing.h"
#include "reference.h"

KERNEL(check_indices, check_indices_params)
{
    const s64 *indices = at(ctx, p->indices);
    uint64_t length = (uint64_t)p->length;
    const u8 *suspect = at(ctx, p->suspect);
    for (int64_t first = 0; first < p->count; first += p->block) {
        if (suspect && !suspect[first / p->block])
            continue;
        for (int64_t i = first, end = min64(i + p->block, p->count); i < end; i++)
            if ((uint64_t)indices[i] + length >= 2 * length) {
                *ctx->fault = (struct fault){.code = 1, .index = indices[i], .value = (double)i};
                return;
            }
    }
}

KERNEL(count_up, count_up_params)
{
    for (int64_t i = 0; i < p->count; i++)
        ((s64 *)at(ctx, p->dst))[i] = i;
}

/* Each item takes every so-manyth element of a grid, by its row-major index. */
#define FOR_SHARE(index, g)                                                                        \
    for (int64_t index = item; index < (g).rows * (g).cols;                                        \
         index += ceil_div((g).rows, (g).patch_rows) * ceil_div((g).cols, (g).patch_cols))

static char *element(const struct row_walk *w, const struct context *ctx, int operand,
                     int64_t index)
{
    const struct operand *o = &w->operands[operand];
    int64_t offset = take_digit(&index, w->grid.cols) * o->col_stride;
    offset += strided_offset(index, w->row_rank, w->row_dims, o->row_strides);
    return (char *)at(ctx, o->at) + offset * type_size(o->type);
}

static int64_t from_start(int64_t index, int64_t length)
{
    return index < 0 ? index + length : index;
}

/* Takes any types and strides. */
KERNEL(reference_select, select_params)
{
    const struct row_walk *w = &p->walk;
    FOR_SHARE (i, w->grid) {
        int chosen = load_scalar(w->operands[1].type, element(w, ctx, 1, i), 0) != 0 ? 2 : 3;
        convert_scalar(w->operands[chosen].type, element(w, ctx, chosen, i), w->operands[0].type,
                       element(w, ctx, 0, i), 0);
    }
}

KERNEL(reference_gather, gather_params)
{
    const struct row_walk *w = &p->walk;
    int64_t size = type_size(w->operands[0].type);
    FOR_SHARE (i, w->grid) {
        int64_t index = from_start(*(const s64 *)element(w, ctx, 2, i), p->length);
        memcpy(element(w, ctx, 0, i), element(w, ctx, 1, i) + index * p->table_stride * size,
               (size_t)size);
    }
}

/* Visits the indexed elements three times: to load them, to add the updates, and to store them. */
static void add_in_doubles(const struct gather_params *p, const struct context *ctx, int64_t line)
{
    double *sums = at(ctx, p->sums);
    const f32 *updates = (const f32 *)element(&p->walk, ctx, 0, line);
    f32 *table = (f32 *)element(&p->walk, ctx, 1, line);
    const s64 *indices = (const s64 *)element(&p->walk, ctx, 2, line);
    for (int pass = 0; pass < 3; pass++)
        for (int64_t k = 0; k < p->count; k++) {
            int64_t index = from_start(indices[k * p->index_stride], p->length);
            if (pass == 0)
                sums[index] = table[index * p->table_stride];
            else if (pass == 1)
                sums[index] += updates[k * p->list_stride];
            else
                table[index * p->table_stride] = (float)sums[index];
        }
}

KERNEL(reference_scatter, gather_params)
{
    const struct row_walk *w = &p->walk;
    enum data_type type = w->operands[0].type;
    int64_t size = type_size(type);
    if (p->sums.slot) {
        FOR_SHARE (i, w->grid)
            add_in_doubles(p, ctx, i);
        return;
    }
    FOR_SHARE (i, w->grid)
        for (int64_t k = 0; k < p->count; k++) {
            int64_t index =
                from_start(((const s64 *)element(w, ctx, 2, i))[k * p->index_stride], p->length);
            const char *from = element(w, ctx, 0, i) + k * p->list_stride * size;
            char *to = element(w, ctx, 1, i) + index * p->table_stride * size;
            if (!p->accumulates)
                memcpy(to, from, (size_t)size);
            else if (type_is_integer(type))
                store_wrapped(
                    type, to, 0,
                    (int64_t)((__int128)load_integer(type, to, 0) + load_integer(type, from, 0)));
            else
                store_scalar(type, to, 0, load_scalar(type, to, 0) + load_scalar(type, from, 0));
        }
}

/* The index that `i` reads on an axis of this size, or -1 for the constant. */
static int64_t padded_index(enum pad_mode mode, int64_t i, int64_t size)
{
    if (i >= 0 && i < size)
        return i;
    switch (mode) {
    case PAD_EDGE: return i < 0 ? 0 : size - 1;
    case PAD_WRAP: return (i % size + size) % size;
    case PAD_REFLECT:
        if (size == 1)
            return 0;
        i = i < 0 ? -i : i;
        return i / (size - 1) % 2 ? size - 1 - i % (size - 1) : i % (size - 1);
    default: return -1;
    }
}

KERNEL(reference_pad, pad_params)
{
    int64_t size = type_size(p->type);
    FOR_SHARE (i, p->grid) {
        int64_t rest = i, offset = take_digit(&rest, p->unit), is_constant = 0;
        for (int d = p->rank - 1; d >= 0; d--) {
            const struct pad_axis *a = &p->axes[d];
            int64_t index =
                padded_index(p->mode, take_digit(&rest, a->dst_size) - a->before, a->src_size);
            is_constant |= index < 0;
            offset += index * a->src_stride;
        }
        const void *from =
            is_constant ? (const char *)&p->value : (const char *)at(ctx, p->src) + offset * size;
        memcpy((char *)at(ctx, p->dst) + i * size, from, (size_t)size);
    }
}

/* The offset of element k of the line with this index. */
static int64_t along(const struct scan_params *p, int64_t line, int64_t k)
{
    return (line / p->grid.cols * p->length + k) * p->grid.cols + line % p->grid.cols;
}

KERNEL(reference_cumsum, scan_params)
{
    const void *src = at(ctx, p->src);
    FOR_SHARE (line, p->grid) {
        uint64_t whole = 0;
        double real = 0;
        for (int64_t k = 0; k < p->length; k++) {
            int64_t i = along(p, line, k);
            if (type_is_integer(p->type))
                store_wrapped(p->type, at(ctx, p->dst), i,
                              (int64_t)(whole += (uint64_t)load_integer(p->type, src, i)));
            else
                store_scalar(p->type, at(ctx, p->dst), i, real += load_scalar(p->type, src, i));
        }
    }
}

/* Whether element a of a line ranks before element b. */
static int is_before(const struct ranking_params *p, const void *src, int64_t line, int64_t a,
                     int64_t b)
{
    enum data_type type = p->scan.type;
    int64_t i = along(&p->scan, line, a), j = along(&p->scan, line, b);
    if (type_is_integer(type)) {
        int64_t x = load_integer(type, src, i), y = load_integer(type, src, j);
        return x == y ? a < b : (x > y) == p->largest;
    }
    double x = load_scalar(type, src, i), y = load_scalar(type, src, j);
    if ((x != x) != (y != y))
        return (x != x) == p->nan_is_best;
    return x == y || x != x ? a < b : (x > y) == p->largest;
}

/* Arg max too. Each result is the best of those that rank after the one before. */
KERNEL(reference_top_k, ranking_params)
{
    const char *src = at(ctx, p->scan.src);
    int64_t size = type_size(p->scan.type);
    FOR_SHARE (line, p->scan.grid)
        for (int64_t rank = 0, last = -1; rank < p->k; rank++) {
            int64_t best = -1, place = line * p->k + rank;
            for (int64_t i = 0; i < p->scan.length; i++)
                if ((last < 0 || is_before(p, src, line, last, i)) &&
                    (best < 0 || is_before(p, src, line, i, best)))
                    best = i;
            ((s64 *)at(ctx, p->scan.dst))[place] = last = best;
            if (p->values.slot)
                memcpy((char *)at(ctx, p->values) + place * size,
                       src + along(&p->scan, line, best) * size, (size_t)size);
        }
}

KERNEL(reference_rotary, rotary_params)
{
    const struct row_walk *w = &p->walk;
    enum data_type type = w->operands[0].type;
    FOR_SHARE (row, w->grid) {
        void *dst = element(w, ctx, 0, row), *src = element(w, ctx, 1, row);
        int64_t position = from_start(*(const s64 *)element(w, ctx, 2, row), p->length);
        for (int64_t k = 0; k < p->pairs; k++) {
            int64_t i = p->interleaved ? 2 * k : k, j = p->interleaved ? i + 1 : i + p->pairs;
            double cos = tensor_element(ctx, &p->cos, position * p->pairs + k);
            double sin = tensor_element(ctx, &p->sin, position * p->pairs + k);
            double a = load_scalar(type, src, i), b = load_scalar(type, src, j);
            store_scalar(type, dst, i, a * cos - b * sin);
            store_scalar(type, dst, j, a * sin + b * cos);
        }
        for (int64_t i = 2 * p->pairs; i < p->size; i++)
            store_scalar(type, dst, i, load_scalar(type, src, i));
    }
}
