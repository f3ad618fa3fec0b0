/* Binary and sum on floats of one type, which need no epilogue. Each source is contiguous or
 * constant along a contiguous row of dst. */
#include "include/binary.h"
#include "doubles.h"
#include "kernels/epilogue/binary.h"
#include "kernels/rowwise/cursor.h"

#define LOAD(from) vf32_load_as_upto(type, (from) + i * type_size(type), n)
#define STORE(to, x) vf32_store_as_upto(type, (to) + i * type_size(type), x, n)

/* Less than a vector of a 16-bit type. One copy serves every algorithm, to keep the code small. */
NOINLINE void finish_row(enum data_type type, enum binary_algorithm how, char *dst, const char *x,
                         int x_varies, const char *y, int y_varies, int64_t n)
{
    vf32 a = x_varies ? vf32_load_as_upto(type, x, n) : vf32_splat((float)load_scalar(type, x, 0));
    vf32 b = y_varies ? vf32_load_as_upto(type, y, n) : vf32_splat((float)load_scalar(type, y, 0));
    vf32_store_as_upto(type, dst, vf32_binary(how, a, b), n);
}

INLINE void pair_rows(enum data_type type, enum binary_algorithm how, const struct row_walk *w,
                      const struct context *ctx, int64_t item)
{
    int x_varies = w->operands[1].col_stride != 0, y_varies = w->operands[2].col_stride != 0;
    FOR_ROWS (c, w, ctx, item, 3) {
        char *dst = c.at[0], *x = c.at[1], *y = c.at[2];
        vf32 same_x = vf32_splat(x_varies ? 0 : (float)load_scalar(type, x, 0));
        vf32 same_y = vf32_splat(y_varies ? 0 : (float)load_scalar(type, y, 0));
        if (type != TYPE_F32) {
            int64_t i = 0, size = type_size(type);
            for (const int64_t n = VLEN; i + n <= c.cols; i += n)
                STORE(dst,
                      vf32_binary(how, x_varies ? LOAD(x) : same_x, y_varies ? LOAD(y) : same_y));
            if (i < c.cols)
                finish_row(type, how, dst + i * size, x + i * size * x_varies, x_varies,
                           y + i * size * y_varies, y_varies, c.cols - i);
        } else if (x_varies && y_varies) {
            FOR_CHAINS(0, c.cols, STORE(dst, vf32_binary(how, LOAD(x), LOAD(y))));
        } else if (x_varies) {
            FOR_VECTORS(0, c.cols, STORE(dst, vf32_binary(how, LOAD(x), same_y)));
        } else if (y_varies) {
            FOR_CHAINS(0, c.cols, STORE(dst, vf32_binary(how, same_x, LOAD(y))));
        } else {
            FOR_VECTORS(0, c.cols, STORE(dst, vf32_binary(how, same_x, same_y)));
        }
    }
}

KERNEL(binary_pair, binary_params)
{
#define CASE(type, constant)                                                                       \
    case constant: pair_rows(type, constant, &p->walk, ctx, item); break
#define PAIR(type)                                                                                 \
    switch (p->algorithm) {                                                                        \
        CASE(type, BINARY_ADD);                                                                    \
        CASE(type, BINARY_SUB);                                                                    \
        CASE(type, BINARY_MUL);                                                                    \
        CASE(type, BINARY_DIV);                                                                    \
        CASE(type, BINARY_MAX);                                                                    \
        CASE(type, BINARY_MIN);                                                                    \
        CASE(type, BINARY_PRELU);                                                                  \
    default: __builtin_trap();                                                                     \
    }
    SWITCH_TYPE(p->walk.operands[0].type, FLOAT_CASES(PAIR))
}

/* A longer list is summed in double precision. So is a short one that overflows on the way. */
enum { SHORT_SUM = 64, SUM_PIECE = 1024 };

/* Whether the piece's results are all finite. */
INLINE int sum_piece(enum data_type type, int in_doubles, const struct sum_params *p,
                     const struct context *ctx, int64_t row, int64_t col, int64_t cols, float *sums)
{
    struct doubles totals[SUM_PIECE / VLEN];
    vf32 probe = {0};
    for (int k = 0; k < p->count; k++) {
        const struct operand *o = &p->sources[k];
        int64_t offset = strided_offset(row, p->walk.row_rank, p->walk.row_dims, o->row_strides);
        const char *x =
            (const char *)at(ctx, o->at) + (offset + col * o->col_stride) * type_size(type);
        vf32 same = vf32_splat((float)load_scalar(type, x, 0));
        int varies = o->col_stride != 0;
        FOR_VECTORS(0, cols, {
            vf32 term = varies ? LOAD(x) : same;
            struct doubles *total = &totals[(uint64_t)i / VLEN];
            if (in_doubles)
                *total = k ? doubles_add(*total, term) : doubles_of(term);
            else
                vf32_store(sums + i, k ? term + vf32_load(sums + i) : term);
        });
    }
    for (int64_t i = 0; i < cols; i += VLEN) {
        vf32 sum = vf32_load(sums + i);
        if (!in_doubles) {
            probe = (vf32)((vs32)probe | (vs32)(sum - sum));
            continue;
        }
        /* A finite short sum stays, so that no result depends on its neighbours. */
        vf32 precise = vf32_from_doubles(totals[i / VLEN]);
        vf32_store(sums + i, p->count > SHORT_SUM
                                 ? precise
                                 : vf32_select(vf32_abs(sum) < INFINITY, sum, precise));
    }
    return !vf32_any_special(probe);
}

INLINE void sum_rows(enum data_type type, const struct sum_params *p, const struct context *ctx,
                     int64_t item)
{
    _Alignas(vf32) float sums[SUM_PIECE];
    FOR_ROWS (c, &p->walk, ctx, item, 1)
        for (int64_t done = 0; done < c.cols; done += SUM_PIECE) {
            int64_t col = c.col + done, cols = min64(SUM_PIECE, c.cols - done);
            if (p->count > SHORT_SUM || !sum_piece(type, 0, p, ctx, c.row, col, cols, sums))
                sum_piece(type, 1, p, ctx, c.row, col, cols, sums);
            FOR_VECTORS(0, cols, STORE(c.at[0] + done * type_size(type), vf32_load(sums + i)));
        }
}

KERNEL(sum_floats, sum_params)
{
#define SUM(type) sum_rows(type, p, ctx, item)
    SWITCH_TYPE(p->walk.operands[0].type, FLOAT_CASES(SUM))
}
