#include "kernels/epilogue/eltwise.h"
#include "kernels/product/requantize.h"

static struct rows rows_of(const struct epilogue *e, const struct context *ctx, int operand,
                           const struct block *b)
{
    return (struct rows){operand_at(e, ctx, operand, b->row, b->col),
                         operand_row_stride(e, operand)};
}

int output_from_tile(const struct output *o, const struct context *ctx, const struct block *b,
                     struct tile *t)
{
    const struct fusion *f = &o->fusion;
    const struct epilogue *e = &o->epilogue;
    if (f->kind != FUSION_REGISTERS || b->cols % VLEN || even_rows(e, b->row) < b->rows)
        return 0;
    t->out = operand_at(e, ctx, 0, b->row, b->col);
    t->out_stride = operand_row_stride(e, 0);
    t->adds[1] = f->bias ? rows_of(e, ctx, f->bias, b) : (struct rows){0};
    t->adds[2] = f->has_addend ? rows_of(e, ctx, f->addend, b) : (struct rows){0};
    t->has_clamp = f->has_clamp;
    t->low = f->low;
    t->high = f->high;
    return 1;
}

void activate_block(const struct output *o, const struct context *ctx, const struct block *b)
{
    const struct epilogue *e = &o->epilogue;
    const struct stage *end = e->stages + e->stage_count;
    struct float_rows rows = {(f32 *)operand_at(e, ctx, 0, b->row, b->col), b->rows, b->cols,
                              operand_row_stride(e, 0)};
    for (const struct stage *s = end - o->fusion.activations; s < end; s++) {
        int is_scaled = s + 1 < end && s[1].eltwise.algorithm == ELTWISE_LINEAR;
        eltwise_apply_rows(&s->eltwise, is_scaled ? &s[1].eltwise : NULL, rows);
        s += is_scaled;
    }
}

INLINE vf32 column_value(const struct epilogue *e, const struct context *ctx, int operand,
                         int64_t col, int64_t count, float absent)
{
    if (!operand || count <= 0)
        return vf32_splat(absent);
    const struct operand *o = &e->operands[operand];
    const f32 *values = at(ctx, o->at);
    return o->col_stride ? vf32_load_upto(values + col, count) : vf32_splat(*values);
}

/* Moves the clamp to the end, where it also saturates. That is exact while the division keeps the
 * order, and no value is so extreme that it could make a NaN. */
INLINE void merge_clamps(struct fused_values *c, enum data_type type)
{
    vf32 lowest = vf32_splat(type_lowest(type)), highest = lowest + 255;
    c->low = vf32_clamp(c->low / c->dst_scale + c->dst_zero_point, lowest, highest);
    c->high = vf32_clamp(c->high / c->dst_scale + c->dst_zero_point, lowest, highest);
}

INLINE int can_merge_clamps(const struct fused_values *c)
{
    vs32 tame = (vf32_abs(c->src_scale) < 0x1p40f) & (c->dst_scale > 0) & (c->dst_scale < 0x1p100f);
    UNROLLED_FOR (int v = 0; v < 4; v++)
        tame &= (vf32_abs(c->weights_scale[v]) < 0x1p40f) & (vf32_abs(c->bias[v]) < 0x1p100f);
    return !vs32_any(~tame);
}

int load_fused_values(const struct output *o, const struct context *ctx, int64_t col, int64_t cols,
                      struct fused_values *c)
{
    const struct fusion *f = &o->fusion;
    const struct epilogue *e = &o->epilogue;
    enum data_type type = e->operands[0].type;
    c->src_scale = column_value(e, ctx, f->src_scale, 0, 1, 1);
    c->dst_scale = column_value(e, ctx, f->dst_scale, 0, 1, 1);
    c->dst_zero_point = vf32_from_s32((vs32)column_value(e, ctx, f->dst_zero_point, 0, 1, 0));
    c->low = vf32_splat(f->low);
    c->high = vf32_splat(f->high);
    c->sum_scale = f->sum_scale;
    c->sum_zero_point = f->sum_zero_point;
    UNROLLED_FOR (int v = 0; v < 4; v++) {
        int64_t first = col + v * VLEN, count = cols - v * VLEN;
        c->weights_scale[v] = column_value(e, ctx, f->weights_scale, first, count, 1);
        /* Lanes past the last column give zero, whatever they hold. */
        c->weights_scale[v] = (vf32)((vs32)c->weights_scale[v] & (vs32_iota() < (int32_t)count));
        c->bias[v] = column_value(e, ctx, f->bias, first, count, -0.0f);
    }
    if (!type_is_integer(type))
        return 1;
    merge_clamps(c, type);
    return can_merge_clamps(c);
}

/* Strides count bytes, but that of the sums floats. */
struct fused_rows {
    const float *sums;
    const char *addend;
    char *dst;
    int64_t rows, cols, sums_stride, addend_stride, dst_stride;
};

INLINE vf32 fuse_vector(enum data_type type, int integer, const struct fused_rows *r,
                        const struct fused_values *c, int v, int64_t count)
{
    vf32 x = vf32_load(r->sums + v * VLEN);
    x = integer ? vf32_from_s32((vs32)x) : x;
    x = x * c->src_scale * c->weights_scale[v] + c->bias[v];
    if (r->addend) {
        vf32 y = vf32_load_as_upto(type, r->addend + v * VLEN * type_size(type), count);
        x += c->sum_scale * (y - c->sum_zero_point);
    }
    if (type_is_integer(type))
        x = x / c->dst_scale + c->dst_zero_point;
    return vf32_clamp(x, c->low, c->high);
}

INLINE void fuse_rows(enum data_type type, int integer, int whole, struct fused_rows r,
                      struct fused_values c)
{
    for (; r.rows > 0; r.rows--, r.sums += r.sums_stride, r.dst += r.dst_stride) {
        if (whole && type_is_integer(type)) {
            vs32 codes[4];
            UNROLLED_FOR (int v = 0; v < 4; v++)
                codes[v] = vf32_round_to_s32(fuse_vector(type, integer, &r, &c, v, VLEN));
            vs32_store(r.dst, (vs32)vu8_narrow(codes, type == TYPE_S8));
        } else if (whole) {
            UNROLLED_FOR (int v = 0; v < 4; v++)
                vf32_store_as(type, r.dst + v * VLEN * type_size(type),
                              fuse_vector(type, integer, &r, &c, v, VLEN));
        } else {
            for (int64_t done = 0; done < r.cols; done += VLEN) {
                vf32 x = fuse_vector(type, integer, &r, &c, (int)(done / VLEN), r.cols - done);
                vf32_store_as_upto(type, r.dst + done * type_size(type), x, r.cols - done);
            }
        }
        if (r.addend)
            r.addend += r.addend_stride;
    }
}

INLINE void fuse_as(enum data_type type, int integer, const struct fused_rows *r,
                    const struct fused_values *c)
{
    if (r->cols < SPAN)
        fuse_rows(type, integer, 0, *r, *c);
    else if (integer)
        fuse_rows(type, 1, 1, *r, *c);
    else
        fuse_rows(type, 0, 1, *r, *c);
}

/* `vectors` is 0 for a whole span. */
INLINE void requantize_as(int vectors, struct fused_rows r, const struct requantizer *restrict q)
{
    for (; r.rows > 0; r.rows--, r.sums += r.sums_stride, r.dst += r.dst_stride) {
        vs32 sums[4];
        UNROLLED_FOR (int v = 0; v < 4; v++)
            sums[v] = !vectors || v * VLEN < r.cols ? vs32_load(r.sums + v * VLEN) : (vs32){0};
        vu8 codes = vu8_join_packed(requantize(q, q->scale, sums, vectors ? vectors : 4));
        if (vectors)
            vu8_store_some(r.dst, codes, r.cols);
        else
            vs32_store(r.dst, (vs32)codes);
    }
}

/* Returns 0 if the rows need the division. */
NOINLINE int requantize_rows(enum data_type type, const struct fused_rows *r, struct requantizer *q)
{
    if (r->addend || !start_requantizer(q, type))
        return 0;
    if (r->cols == SPAN)
        requantize_as(0, *r, q);
    else if (r->cols > SPAN / 2)
        requantize_as(4, *r, q);
    else
        requantize_as(2, *r, q);
    return 1;
}

static void interpret(const struct output *o, const struct context *ctx, const struct block *b,
                      int integer)
{
    (integer ? epilogue_apply_s32 : epilogue_apply)(&o->epilogue, ctx, b);
}

/* For evenly spaced rows. */
static void fuse(const struct output *o, const struct context *ctx, const struct block *b,
                 int integer)
{
    const struct fusion *f = &o->fusion;
    const struct epilogue *e = &o->epilogue;
    enum data_type type = e->operands[0].type;
    int64_t size = type_size(type);
    for (int64_t done = 0; done < b->cols; done += SPAN) {
        int64_t col = b->col + done, cols = min64(SPAN, b->cols - done);
        struct fused_rows r = {
            .sums = b->data + done,
            .addend = f->has_addend ? operand_at(e, ctx, f->addend, b->row, col) : NULL,
            .dst = operand_at(e, ctx, 0, b->row, col),
            .rows = b->rows,
            .cols = cols,
            .sums_stride = b->stride,
            .addend_stride = operand_row_stride(e, f->addend) * size,
            .dst_stride = operand_row_stride(e, 0) * size,
        };
        struct requantizer q;
        int is_tame = load_fused_values(o, ctx, col, cols, &q.exact);
        if (type == TYPE_F32)
            fuse_as(TYPE_F32, integer, &r, &q.exact);
        else if (type == TYPE_BF16)
            fuse_as(TYPE_BF16, integer, &r, &q.exact);
        else if (!is_tame)
            interpret(o, ctx,
                      &(struct block){b->data + done, b->stride, b->row, b->rows, col, cols},
                      integer);
        else if (integer && requantize_rows(type, &r, &q))
            continue;
        else if (byte_is_signed(type))
            fuse_as(TYPE_S8, integer, &r, &q.exact);
        else
            fuse_as(TYPE_U8, integer, &r, &q.exact);
    }
}

void output_block(const struct output *o, const struct context *ctx, const struct block *b,
                  int integer)
{
    if (o->fusion.kind == FUSION_NONE || o->epilogue.operands[0].type == TYPE_S32) {
        interpret(o, ctx, b, integer);
        return;
    }
    struct block part = *b;
    for (int64_t end = b->row + b->rows; part.row < end; part.row += part.rows) {
        part.rows = min64(end - part.row, even_rows(&o->epilogue, part.row));
        part.data = b->data + (part.row - b->row) * b->stride;
        fuse(o, ctx, &part, integer);
        if (o->fusion.activations)
            activate_block(o, ctx, &part);
    }
}
