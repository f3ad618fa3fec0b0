/* The product of f32 along a whole axis. Four factors cannot leave the range of a double. */
#include "doubles.h"
#include "kernels/rowwise/products.h"
#include "kernels/rowwise/reduction.h"
#include <float.h>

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

/* Up to this length, three in four multiplications may round to f32, and stay within 5e-5. */
enum { SHORT_PRODUCT = 2048 };

/* The lanes' products over `fours` times four vectors, `step` apart. Each four are multiplied in
 * f32. Returns whether that stayed in range. */
INLINE int quick_product(const f32 *x, int64_t step, int fours, struct doubles *all)
{
    vf32 least = vf32_splat(1), most = least;
    UNROLLED_FOR (int k = 0; k < fours; k++, x += 4 * step) {
        if (step == VLEN)
            fetch_ahead(x, 4 * VBYTES);
        vf32 a = vf32_load(x) * vf32_load(x + step);
        vf32 b = vf32_load(x + 2 * step) * vf32_load(x + 3 * step), size = vf32_abs(a * b);
        least = vf32_min(least, vf32_min(size, vf32_min(vf32_abs(a), vf32_abs(b))));
        most += size;
        struct doubles next = doubles_of(a * b);
        *all = k ? (struct doubles){all->low * next.low, all->high * next.high} : next;
    }
    return !vs32_any(~((least >= FLT_MIN) & (most < INFINITY)));
}

static float along_row(const f32 *x, int64_t length)
{
    struct products low = empty_products(), high = low;
    int64_t i = 0;
    for (struct doubles factor; length <= SHORT_PRODUCT && i + 16 * VLEN <= length &&
                                quick_product(x + i, VLEN, 4, &factor);
         i += 16 * VLEN)
        low = times(low, factor.low), high = times(high, factor.high);
    while (i < length) {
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
    for (int64_t first = 0; first < length; first += 8)
        FOR_VECTORS(0, cols, {
            struct products *pair = halves + (uint64_t)i / (VLEN / 2);
            struct doubles factor;
            int64_t end = min64(first + 8, length);
            if (n == VLEN && end == first + 8 && length <= SHORT_PRODUCT &&
                quick_product(x + first * stride + i, stride, 2, &factor))
                pair[0] = times(pair[0], factor.low), pair[1] = times(pair[1], factor.high);
            else
                for (int64_t k = first; k < end; k += 4) {
                    factor = product_of_four(x + k * stride + i, stride, end - k, n);
                    pair[0] = times(pair[0], factor.low), pair[1] = times(pair[1], factor.high);
                }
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
