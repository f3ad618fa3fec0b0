/* Binary and sum, where they do not go through the epilogue. */
#include "include/binary.h"
#include "kernels/rowwise/rows.h"

INLINE void *element(const struct binary_params *p, const struct context *ctx, int operand,
                     int64_t row, int64_t col)
{
    const struct operand *o = &p->operands[operand];
    int64_t offset = strided_offset(row, p->row_rank, p->row_dims, o->row_strides);
    return (char *)at(ctx, o->at) + (offset + col * o->col_stride) * type_size(o->type);
}

INLINE vf32 arithmetic(enum binary_algorithm how, vf32 x, vf32 y)
{
    return how == BINARY_ADD   ? x + y
           : how == BINARY_SUB ? x - y
           : how == BINARY_MUL ? x * y
                               : x / y;
}

INLINE void pair_rows(enum binary_algorithm how, const struct binary_params *p,
                      const struct context *ctx, struct patch b)
{
    f32 *dst = element(p, ctx, 0, b.row, b.col);
    const f32 *x = element(p, ctx, 1, b.row, b.col), *y = element(p, ctx, 2, b.row, b.col);
    const struct operand *o = p->operands;
    int last = p->row_rank - 1, x_varies = o[1].col_stride != 0, y_varies = o[2].col_stride != 0;
    int64_t steps[] = {o[0].row_strides[last], o[1].row_strides[last], o[2].row_strides[last]};
#define STORE(left, right) vf32_store_upto(dst + i, arithmetic(how, left, right), n)
    for (int64_t r = 0; r < b.rows; r++, dst += steps[0], x += steps[1], y += steps[2]) {
        vf32 same_x = vf32_splat(*x), same_y = vf32_splat(*y);
        if (x_varies && y_varies)
            FOR_CHAINS(0, b.cols, STORE(vf32_load_upto(x + i, n), vf32_load_upto(y + i, n)));
        else if (x_varies)
            FOR_VECTORS(0, b.cols, STORE(vf32_load_upto(x + i, n), same_y));
        else
            FOR_VECTORS(0, b.cols, STORE(same_x, y_varies ? vf32_load_upto(y + i, n) : same_y));
    }
}

/* Arithmetic on two f32 operands, each contiguous or constant along a contiguous row of dst. */
KERNEL(binary_pair, binary_params)
{
    struct patch b = take_patch(&p->grid, &item);
    int64_t run = p->row_dims[p->row_rank - 1];
    for (int64_t end = b.row + b.rows; b.row < end; b.row += b.rows) {
        b.rows = min64(end - b.row, run - b.row % run);
        switch (p->algorithm) {
        case BINARY_ADD: pair_rows(BINARY_ADD, p, ctx, b); break;
        case BINARY_SUB: pair_rows(BINARY_SUB, p, ctx, b); break;
        case BINARY_MUL: pair_rows(BINARY_MUL, p, ctx, b); break;
        default: pair_rows(BINARY_DIV, p, ctx, b);
        }
    }
}

enum { PIECE = 256 };

/* The lengths are constant, so that the compiler vectorises these loops. */
static void combine_exactly(enum binary_algorithm how, double *restrict x, const double *restrict y)
{
#define CASE(constant, result)                                                                     \
    case constant:                                                                                 \
        for (int i = 0; i < 4 * VLEN; i++)                                                         \
            x[i] = result;                                                                         \
        break
    switch (how) {
        CASE(BINARY_ADD, x[i] + y[i]);
        CASE(BINARY_SUB, x[i] - y[i]);
        CASE(BINARY_MUL, x[i] * y[i]);
        CASE(BINARY_DIV, x[i] / y[i]);
        CASE(BINARY_MAX, x[i] > y[i] ? x[i] : y[i]);
        CASE(BINARY_MIN, x[i] < y[i] ? x[i] : y[i]);
        CASE(BINARY_GE, x[i] >= y[i]);
        CASE(BINARY_GT, x[i] > y[i]);
        CASE(BINARY_LE, x[i] <= y[i]);
        CASE(BINARY_LT, x[i] < y[i]);
        CASE(BINARY_EQ, x[i] == y[i]);
        CASE(BINARY_NE, x[i] != y[i]);
    }
}

/* Integers, in double precision. */
KERNEL(binary_exact, binary_params)
{
    struct patch b = take_patch(&p->grid, &item);
    double x[PIECE] = {0}, y[PIECE] = {0};
    for (int64_t row = b.row; row < b.row + b.rows; row++)
        for (int64_t col = b.col; col < b.col + b.cols; col += PIECE) {
            int64_t cols = min64(PIECE, b.col + b.cols - col);
            for (int k = 1; k < p->count; k++) {
                const void *from = element(p, ctx, k, row, col);
                double *to = k == 1 ? x : y;
#define LOAD(type)                                                                                 \
    for (int64_t i = 0, step = p->operands[k].col_stride; i < cols; i++)                           \
    to[i] = load_scalar(type, from, i * step)
                FOR_TYPE(p->operands[k].type, LOAD)
                for (int64_t i = 0; k > 1 && i < cols; i += 4 * VLEN)
                    combine_exactly(p->algorithm, x + i, y + i);
            }
            void *dst = element(p, ctx, 0, row, col);
            for (int64_t i = 0; i < cols; i++)
                store_scalar(p->operands[0].type, dst, i * p->operands[0].col_stride, x[i]);
        }
}
