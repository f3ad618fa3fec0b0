/* The product of f32 along a whole axis. Four factors cannot leave the range of a double. */
#include "doubles.h"
#include "kernels/rowwise/products.h"
#include "kernels/rowwise/reduction.h"

/* The lanes' products over four vectors, `step` apart, of which `count` exist. */
INLINE struct doubles product_of_four(const f32 *x, int64_t step, int64_t count, int64_t n)
{
    struct doubles all = doubles_of(vf32_load_padded(x, n, vf32_splat(1)));
    UNROLLED_FOR (int k = 1; k < 4; k++)
        if (k < count) {
            struct doubles next = doubles_of(vf32_load_padded(x + k * step, n, vf32_splat(1)));
            all = (struct doubles){all.low * next.low, all.high * next.high};
        }
    return all;
}

static float along_row(const f32 *x, int64_t length)
{
    struct products low = empty_products(), high = low;
    for (int64_t i = 0; i < length;) {
        int is_whole = i + 4 * VLEN <= length;
        struct doubles factor = is_whole ? product_of_four(x + i, VLEN, 4, VLEN)
                                         : product_of_four(x + i, 0, 1, length - i);
        low = times(low, factor.low), high = times(high, factor.high);
        i += is_whole ? 4 * VLEN : VLEN;
    }
    return (float)product_of_lanes(
        (struct products){low.fractions * high.fractions, low.exponents + high.exponents});
}

static void down_columns(const f32 *x, f32 *y, int64_t length, int64_t stride, int64_t cols)
{
    struct products halves[2 * REDUCE_COLUMNS / VLEN];
    for (int64_t h = 0; h < 2 * ceil_div(cols, VLEN); h++)
        halves[h] = empty_products();
    for (int64_t k = 0; k < length; k += 4)
        FOR_VECTORS(0, cols, {
            struct doubles factor = product_of_four(x + k * stride + i, stride, length - k, n);
            struct products *pair = halves + (uint64_t)i / (VLEN / 2);
            pair[0] = times(pair[0], factor.low), pair[1] = times(pair[1], factor.high);
        });
    for (uint64_t c = 0; c < (uint64_t)cols; c++) {
        const struct products *half = &halves[c / (VLEN / 2)];
        y[c] =
            (float)product_value(half->fractions[c % (VLEN / 2)], half->exponents[c % (VLEN / 2)]);
    }
}

/* There is one chunk. */
KERNEL(reduce_product, reduce_params)
{
    struct patch b = take_patch(&p->grid, &item);
    int64_t stride = p->grid.cols;
    for (int64_t r = b.row; r < b.row + b.rows; r++) {
        const f32 *x = (const f32 *)at(ctx, p->src) + r * p->length * stride + b.col;
        f32 *y = (f32 *)at(ctx, p->dst) + r * stride + b.col;
        if (stride == 1)
            *y = along_row(x, p->length);
        else
            down_columns(x, y, p->length, stride, b.cols);
    }
}
