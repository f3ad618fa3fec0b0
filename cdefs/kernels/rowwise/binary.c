/* Binary and sum, where they do not go through the epilogue. */
#include "include/binary.h"
#include "kernels/epilogue/binary.h"
#include "kernels/rowwise/cursor.h"

INLINE void pair_rows(enum binary_algorithm how, const struct row_walk *w,
                      const struct context *ctx, int64_t item)
{
    int x_varies = w->operands[1].col_stride != 0, y_varies = w->operands[2].col_stride != 0;
#define STORE(left, right) vf32_store_upto(dst + i, vf32_binary(how, left, right), n)
    FOR_ROWS (c, w, ctx, item, 3) {
        f32 *dst = (f32 *)c.at[0];
        const f32 *x = (const f32 *)c.at[1], *y = (const f32 *)c.at[2];
        vf32 same_x = vf32_splat(*x), same_y = vf32_splat(*y);
        if (x_varies && y_varies)
            FOR_CHAINS(0, c.cols, STORE(vf32_load_upto(x + i, n), vf32_load_upto(y + i, n)));
        else if (x_varies)
            FOR_VECTORS(0, c.cols, STORE(vf32_load_upto(x + i, n), same_y));
        else
            FOR_VECTORS(0, c.cols, STORE(same_x, y_varies ? vf32_load_upto(y + i, n) : same_y));
    }
}

/* Arithmetic on two f32 operands, each contiguous or constant along a contiguous row of dst. */
KERNEL(binary_pair, binary_params)
{
#define CASE(constant)                                                                             \
    case constant: pair_rows(constant, &p->walk, ctx, item); break
    switch (p->algorithm) {
        CASE(BINARY_ADD);
        CASE(BINARY_SUB);
        CASE(BINARY_MUL);
        CASE(BINARY_DIV);
        CASE(BINARY_MAX);
        CASE(BINARY_MIN);
        CASE(BINARY_PRELU);
    default: __builtin_trap();
    }
}
