#include "kernels/output.h"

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

/* The values of a fusion for one vector of columns. */
struct column {
    vf32 src_scale, weights_scale, bias, dst_scale, dst_zero_point, low, high;
};

INLINE vf32 column_value(const struct epilogue *e, const struct context *ctx, int operand,
                         int64_t col, int64_t count, float absent)
{
    if (!operand)
        return vf32_splat(absent);
    const struct operand *o = &e->operands[operand];
    const f32 *values = at(ctx, o->at);
    if (o->type == TYPE_S32)
        return vf32_from_s32(vs32_splat(*(const s32 *)values));
    return o->col_stride ? vf32_load_upto(values + col, count) : vf32_splat(*values);
}

/* Moves the clamp to the end, where it also saturates. That is exact while no value is so extreme
 * that it could make a NaN, and the division keeps the order. */
INLINE int merge_clamps(struct column *c, enum data_type type)
{
    vs32 tame = (vf32_abs(c->src_scale) < 0x1p40f) & (vf32_abs(c->weights_scale) < 0x1p40f) &
                (vf32_abs(c->bias) < 0x1p100f) & (c->dst_scale > 0) & (c->dst_scale < 0x1p100f);
    vf32 lowest = vf32_splat(type == TYPE_U8 ? 0 : -128), highest = lowest + 255;
    c->low = vf32_clamp(c->low / c->dst_scale + c->dst_zero_point, lowest, highest);
    c->high = vf32_clamp(c->high / c->dst_scale + c->dst_zero_point, lowest, highest);
    return !vs32_any(~tame);
}

struct fused_rows {
    const float *sums;
    const char *addend;
    char *dst;
    int64_t rows, count, sums_stride, addend_stride, dst_stride;
    float sum_scale, sum_zero_point;
};

INLINE void store_codes(enum data_type type, void *to, vs32 codes, int64_t count)
{
    vs32 staged = {0};
    void *whole = count == VLEN ? to : (void *)&staged;
    if (type == TYPE_U8)
        vs32_store_u8(whole, codes);
    else
        vs32_store_s8(whole, codes);
    if (count < VLEN)
        copy_short(to, &staged, count);
}

INLINE void fuse_rows(enum data_type type, int integer, int has_addend, int64_t count,
                      struct fused_rows r, struct column c)
{
    for (; r.rows > 0; r.rows--, r.sums += r.sums_stride, r.dst += r.dst_stride) {
        vf32 x = integer ? vf32_from_s32(vs32_load(r.sums)) : vf32_load(r.sums);
        x = x * c.src_scale * c.weights_scale + c.bias;
        if (has_addend) {
            x += r.sum_scale * (vf32_load_as_upto(type, r.addend, count) - r.sum_zero_point);
            r.addend += r.addend_stride;
        }
        if (type_is_integer(type)) {
            x = vf32_clamp(x / c.dst_scale + c.dst_zero_point, c.low, c.high);
            store_codes(type, r.dst, vf32_round_to_s32(x), count);
        } else {
            vf32_store_as_upto(type, r.dst, vf32_clamp(x, c.low, c.high), count);
        }
    }
}

INLINE void fuse_as(enum data_type type, int integer, const struct fused_rows *r,
                    const struct column *c)
{
    if (r->count < VLEN || r->addend)
        fuse_rows(type, integer, r->addend != NULL, r->count, *r, *c);
    else if (integer)
        fuse_rows(type, 1, 0, VLEN, *r, *c);
    else
        fuse_rows(type, 0, 0, VLEN, *r, *c);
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
    struct fused_rows r = {
        .sums = b->data,
        .addend = f->has_addend ? operand_at(e, ctx, f->addend, b->row, b->col) : NULL,
        .dst = operand_at(e, ctx, 0, b->row, b->col),
        .rows = b->rows,
        .sums_stride = b->stride,
        .addend_stride = operand_row_stride(e, f->addend) * size,
        .dst_stride = operand_row_stride(e, 0) * size,
        .sum_scale = f->sum_scale,
        .sum_zero_point = f->sum_zero_point,
    };
    for (int64_t done = 0; done < b->cols; done += VLEN) {
        int64_t col = b->col + done;
        r.count = min64(VLEN, b->cols - done);
        struct column c = {
            column_value(e, ctx, f->src_scale, col, r.count, 1),
            column_value(e, ctx, f->weights_scale, col, r.count, 1),
            column_value(e, ctx, f->bias, col, r.count, -0.0f),
            column_value(e, ctx, f->dst_scale, col, r.count, 1),
            column_value(e, ctx, f->dst_zero_point, col, r.count, 0),
            vf32_splat(f->low),
            vf32_splat(f->high),
        };
        if (type == TYPE_F32)
            fuse_as(TYPE_F32, integer, &r, &c);
        else if (type == TYPE_BF16)
            fuse_as(TYPE_BF16, integer, &r, &c);
        else if (!merge_clamps(&c, type))
            interpret(o, ctx,
                      &(struct block){b->data + done, b->stride, b->row, b->rows, col, r.count},
                      integer);
        else if (type == TYPE_U8)
            fuse_as(TYPE_U8, integer, &r, &c);
        else
            fuse_as(TYPE_S8, integer, &r, &c);
        r.sums += VLEN;
        r.dst += r.count * size;
        r.addend = r.addend ? r.addend + r.count * size : NULL;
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
    }
}
