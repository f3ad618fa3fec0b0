/* The out-of-line epilogue: one pass over a hot block for each stage. The static functions take
 * blocks whose rows are evenly spaced in every operand. */
#include "kernels/epilogue/epilogue.h"
#include "kernels/epilogue/binary.h"
#include "kernels/epilogue/eltwise.h"

/* An operand at a block's first element. Strides count bytes. */
struct view {
    char *data;
    enum data_type type;
    int64_t row_stride, col_stride;
};

INLINE struct view view_of(const struct epilogue *e, const struct context *ctx, int operand,
                           const struct block *b)
{
    enum data_type type = e->operands[operand].type;
    return (struct view){operand_at(e, ctx, operand, b->row, b->col), type,
                         operand_row_stride(e, operand) * type_size(type),
                         e->operands[operand].col_stride * type_size(type)};
}

INLINE void load_as(enum data_type type, struct view from, struct block b)
{
    int64_t size = type_size(type);
    for (int64_t r = 0; r < b.rows; r++, from.data += from.row_stride, b.data += b.stride) {
        int64_t c = 0;
        if (from.col_stride == size && type != TYPE_S64) {
            for (; c + VLEN <= b.cols; c += VLEN)
                vf32_store(b.data + c, vf32_load_as(type, from.data + c * size));
            if (c < b.cols)
                vf32_store(b.data + c, vf32_load_as_upto(type, from.data + c * size, b.cols - c));
        } else if (from.col_stride == 0) {
            vf32 x = vf32_splat((float)load_scalar(type, from.data, 0));
            for (; c < b.cols; c += VLEN)
                vf32_store(b.data + c, x);
        } else {
            vf32_store(b.data + (b.cols - 1) / VLEN * VLEN, (vf32){0});
            for (; c < b.cols; c++)
                b.data[c] = (float)load_scalar(type, from.data + c * from.col_stride, 0);
        }
    }
}

INLINE void store_as(enum data_type type, struct view to, struct block b)
{
    int64_t size = type_size(type);
    for (int64_t r = 0; r < b.rows; r++, to.data += to.row_stride, b.data += b.stride) {
        int64_t c = 0;
        if (to.col_stride == size && type != TYPE_S64) {
            for (; c + VLEN <= b.cols; c += VLEN)
                vf32_store_as(type, to.data + c * size, vf32_load(b.data + c));
            if (c < b.cols)
                vf32_store_as_upto(type, to.data + c * size, vf32_load(b.data + c), b.cols - c);
        } else if (type == TYPE_F32) {
            for (; c < b.cols; c++)
                memcpy(to.data + c * to.col_stride, b.data + c, sizeof(float));
        } else {
            for (; c < b.cols; c++)
                store_scalar(type, to.data + c * to.col_stride, 0, b.data[c]);
        }
    }
}

NOINLINE void load_block(const struct view *from, const struct block *b)
{
#define LOAD(type) load_as(type, *from, *b)
    FOR_ANY_TYPE(from->type, LOAD);
}

NOINLINE void store_block(const struct view *to, const struct block *b)
{
#define STORE(type) store_as(type, *to, *b)
    FOR_ANY_TYPE(to->type, STORE);
}

/* Ways to combine that are not binary algorithms. */
enum { ADD_TO_NUMBER = BINARY_COUNT, ADD_SCALED };

INLINE vf32 combine(int how, vf32 x, vf32 y, vf32 scale, vf32 zero_point)
{
    switch (how) {
    case ADD_TO_NUMBER: return vf32_nan_to_zero(x) + y;
    case ADD_SCALED: return x + scale * (y - zero_point);
    default: return vf32_binary(how, x, y);
    }
}

INLINE void combine_as(int how, const struct stage *stage, struct view y, struct block b)
{
    vf32 scale = vf32_splat(stage->sum_scale), zero_point = vf32_splat(stage->sum_zero_point);
#define COMBINE_WITH(value)                                                                        \
    vf32_store(b.data + c, combine(how, vf32_load(b.data + c), value, scale, zero_point))
    for (int64_t r = 0; r < b.rows; r++, y.data += y.row_stride, b.data += b.stride) {
        const f32 *row = (const f32 *)y.data;
        int64_t c = 0;
        if (y.col_stride == 0) {
            for (vf32 same = vf32_splat(*row); c < b.cols; c += VLEN)
                COMBINE_WITH(same);
        } else {
            for (; c + VLEN <= b.cols; c += VLEN)
                COMBINE_WITH(vf32_load(row + c));
            if (c < b.cols)
                COMBINE_WITH(vf32_load_first(row + c, (int)(b.cols - c)));
        }
    }
}

/* `y` is f32, and contiguous or constant along a row. */
NOINLINE void combine_block(int how, const struct stage *stage, const struct view *y,
                            const struct block *b)
{
#define CASE(constant)                                                                             \
    case constant: combine_as(constant, stage, *y, *b); break;
    switch (how) {
        EACH_BINARY_ALGORITHM(CASE)
        CASE(ADD_TO_NUMBER)
        CASE(ADD_SCALED)
    }
}

enum { PIECE = 1024 };

/* Combines the block with an operand, which goes through the stack if it needs converting. */
static void combine_operand(const struct epilogue *e, const struct context *ctx, int how,
                            const struct stage *stage, const struct block *b)
{
    struct view y = view_of(e, ctx, stage->operand, b);
    if (!stage->scale && !stage->zero_point) {
        float number;
        if (y.type != TYPE_F32 && y.col_stride == 0 && y.row_stride == 0) {
            number = (float)load_scalar(y.type, y.data, 0);
            y = (struct view){(char *)&number, TYPE_F32, 0, 0};
        }
        if (y.type == TYPE_F32 && (y.col_stride == 0 || y.col_stride == sizeof(float))) {
            combine_block(how, stage, &y, b);
            return;
        }
    }
    _Alignas(vf32) float converted[PIECE];
    int64_t width = min64(ceil_div(b->cols, VLEN) * VLEN, PIECE), height = PIECE / width;
    struct view as_floats = {(char *)converted, TYPE_F32, width * 4, 4};
    for (int64_t r = 0; r < b->rows; r += height)
        for (int64_t c = 0; c < b->cols; c += width) {
            struct block piece = {converted,  width,
                                  b->row + r, min64(height, b->rows - r),
                                  b->col + c, min64(width, b->cols - c)};
            y = view_of(e, ctx, stage->operand, &piece);
            load_block(&y, &piece);
            if (stage->zero_point)
                combine_operand(e, ctx, BINARY_SUB, &(struct stage){.operand = stage->zero_point},
                                &piece);
            if (stage->scale)
                combine_operand(e, ctx, BINARY_MUL, &(struct stage){.operand = stage->scale},
                                &piece);
            piece.data = b->data + r * b->stride + c;
            piece.stride = b->stride;
            combine_block(how, stage, &as_floats, &piece);
        }
}

static void apply_stage(const struct epilogue *e, const struct context *ctx,
                        const struct stage *stage, const struct block *b)
{
    int64_t width = ceil_div(b->cols, VLEN) * VLEN;
    switch (stage->kind) {
    case STAGE_ELTWISE:
        if (width == b->stride)
            eltwise_apply(&stage->eltwise, b->data, b->rows * width);
        else
            for (int64_t r = 0; r < b->rows; r++)
                eltwise_apply(&stage->eltwise, b->data + r * b->stride, width);
        break;
    case STAGE_BINARY: combine_operand(e, ctx, (int)stage->binary, stage, b); break;
    case STAGE_SUM: combine_operand(e, ctx, ADD_SCALED, stage, b); break;
    case STAGE_ZERO_POINT: combine_operand(e, ctx, ADD_TO_NUMBER, stage, b); break;
    }
}

/* Moves `part` on to the next evenly spaced rows of `whole`. It starts as `whole` with no rows. */
INLINE int next_part(const struct epilogue *e, const struct block *whole, struct block *part)
{
    int64_t left = whole->row + whole->rows - part->row - part->rows;
    if (left <= 0)
        return 0;
    part->data += part->rows * part->stride;
    part->row += part->rows;
    part->rows = min64(left, even_rows(e, part->row));
    return 1;
}

#define FOR_PARTS(part, whole)                                                                     \
    for (struct block part = {whole->data, whole->stride, whole->row, 0, whole->col, whole->cols}; \
         next_part(e, whole, &part);)

void epilogue_apply(const struct epilogue *e, const struct context *ctx, const struct block *block)
{
    FOR_PARTS (part, block) {
        for (int s = 0; s < e->stage_count; s++)
            apply_stage(e, ctx, &e->stages[s], &part);
        struct view dst = view_of(e, ctx, 0, &part);
        store_block(&dst, &part);
    }
}

void epilogue_apply_s32(const struct epilogue *e, const struct context *ctx,
                        const struct block *block)
{
    if (e->stage_count == 0 && e->operands[0].type == TYPE_S32) {
        FOR_PARTS (part, block) {
            struct view dst = view_of(e, ctx, 0, &part);
            dst.type = TYPE_F32; /* a plain move of the bits */
            store_block(&dst, &part);
        }
        return;
    }
    /* Rounding to f32 cannot change a value that an 8-bit dst has room for. */
    for (int64_t r = 0; r < block->rows; r++)
        for (int64_t c = 0; c < block->cols; c += VLEN) {
            float *lanes = block->data + r * block->stride + c;
            vf32_store(lanes, vf32_from_s32(vs32_load(lanes)));
        }
    epilogue_apply(e, ctx, block);
}

void epilogue_load(const struct epilogue *e, const struct context *ctx, int operand,
                   const struct block *block)
{
    FOR_PARTS (part, block) {
        struct view from = view_of(e, ctx, operand, &part);
        load_block(&from, &part);
    }
}
