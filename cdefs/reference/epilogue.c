#include "reference.h"

static int64_t operand_offset(const struct epilogue *e, int operand, int64_t index)
{
    return strided_offset(index, e->row_rank, e->row_dims, e->operands[operand].row_strides);
}

double reference_operand(const struct epilogue *e, const struct context *ctx, int operand,
                         int64_t index)
{
    const struct operand *o = &e->operands[operand];
    return load_scalar(o->type, at(ctx, o->at), operand_offset(e, operand, index));
}

/* Whether x / y is negative, and not whole. */
static int rounds_down(double x, double y)
{
    return fmod(x, y) != 0 && (x < 0) != (y < 0);
}

double reference_binary(enum binary_algorithm algorithm, double x, double y)
{
    switch (algorithm) {
    case BINARY_ADD: return x + y;
    case BINARY_SUB: return x - y;
    case BINARY_MUL: return x * y;
    case BINARY_DIV: return x / y;
    case BINARY_MAX: return x > y || x != x ? x : y;
    case BINARY_MIN: return x < y || x != x ? x : y;
    case BINARY_GE: return x >= y;
    case BINARY_GT: return x > y;
    case BINARY_LE: return x <= y;
    case BINARY_LT: return x < y;
    case BINARY_EQ: return x == y;
    case BINARY_NE: return x != y;
    case BINARY_POW: return pow(x, y);
    case BINARY_MOD: return copysign(fmod(x, y) + (rounds_down(x, y) ? y : 0), y);
    case BINARY_FMOD: return fmod(x, y);
    case BINARY_DIV_TRUNC: return trunc(x / y);
    case BINARY_DIV_FLOOR: return y == 0 ? x / y : rint((x - fmod(x, y)) / y) - rounds_down(x, y);
    case BINARY_AND: return x != 0 && y != 0;
    case BINARY_OR: return x != 0 || y != 0;
    case BINARY_PRELU: return x < 0 ? x * y : x;
    case BINARY_XOR: return (x != 0) != (y != 0);
    default: __builtin_trap();
    }
}

static float apply_stage(const struct epilogue *e, const struct context *ctx, const struct stage *s,
                         int64_t index, float x)
{
    if (s->kind == STAGE_ELTWISE)
        return (float)reference_eltwise(&s->eltwise, x);
    float y = (float)reference_operand(e, ctx, s->operand, index);
    if (s->kind == STAGE_SUM)
        return x + s->sum_scale * (y - s->sum_zero_point);
    if (s->kind == STAGE_ZERO_POINT)
        return (x != x ? 0 : x) + y;
    if (s->zero_point)
        y -= (float)reference_operand(e, ctx, s->zero_point, index);
    if (s->scale)
        y *= (float)reference_operand(e, ctx, s->scale, index);
    if (s->binary == BINARY_DIV_TRUNC) /* as in PyTorch, the quotient is rounded to f32 first */
        return truncf(x / y);
    return (float)reference_binary(s->binary, x, y);
}

void reference_finish(const struct epilogue *e, const struct context *ctx, int64_t index, double x)
{
    for (int s = 0; s < e->stage_count; s++)
        x = apply_stage(e, ctx, &e->stages[s], index, (float)x);
    store_scalar(e->operands[0].type, at(ctx, e->operands[0].at), operand_offset(e, 0, index), x);
}

/* Rows are elements here, since the epilogue has no column axis. */
KERNEL(reference_map, map_params)
{
    int64_t end = min64((item + 1) * p->block_rows, p->rows);
    for (int64_t i = item * p->block_rows; i < end; i++)
        reference_finish(&p->epilogue, ctx, i, reference_operand(&p->epilogue, ctx, p->source, i));
}
