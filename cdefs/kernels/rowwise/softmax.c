/* A maximum here is never below -FLT_MAX, so that a row that is all -inf has a sum of 0. */
#include "include/softmax.h"
#include "elementary.h"
#include "kernels/rowwise/rows.h"
#include <float.h>

INLINE float row_largest(const f32 *x, int64_t length)
{
    vf32 low = vf32_splat(-FLT_MAX), most[CHAINS] = {low, low, low, low};
    FOR_CHAINS(0, length, most[chain] = vf32_max(most[chain], vf32_load_padded(x + i, n, low)));
    return vf32_largest(vf32_max(vf32_max(most[0], most[1]), vf32_max(most[2], most[3])));
}

/* Adds a term that is 1 to `ones`, and returns any other. A sum that held the ones would round
 * the small terms away, and its logarithm would then be 0. */
INLINE vf32 without_ones(vf32 term, vf32 *ones)
{
    vf32 whole = vf32_select(term == 1, term, (vf32){0});
    *ones += whole;
    return term - whole;
}

/* Returns the sum of e^(x - largest), and stores its terms. For `log`, it only returns that sum
 * less 1. This pass is limited by arithmetic, so it also prefetches the row at `ahead`. */
INLINE float row_exp(int log, const f32 *x, f32 *y, int64_t length, float largest, const f32 *ahead)
{
    double total = -log;
    for (int64_t first = 0; first < length; first += SUM_BLOCK) {
        int64_t end = min64(first + SUM_BLOCK, length);
        vf32 sums[CHAINS] = {0}, ones[CHAINS] = {0};
        FOR_CHAINS(first, end, {
            if (chain * VLEN % 16 == 0)
                __builtin_prefetch(ahead + i, 0, 2);
            vf32 e = vf32_exp_quick(vf32_load_padded(x + i, n, vf32_splat(-INFINITY)) - largest);
            sums[chain] += log ? without_ones(e, &ones[chain]) : e;
            if (!log)
                vf32_store_upto(y + i, e, n);
        });
        if (log)
            total += chain_sum(ones);
        total += chain_sum(sums);
    }
    return (float)total;
}

/* The three passes work on three different rows, so that none waits for a horizontal sum. */
INLINE void forward_rows(int log, const f32 *x, f32 *y, int64_t rows, int64_t length)
{
    float largest = row_largest(x, length), last_largest = 0, last_factor = 0;
    for (int64_t r = 0; r <= rows; r++) {
        const f32 *row = x + r * length;
        f32 *out = y + r * length;
        float next_largest = r + 1 < rows ? row_largest(row + length, length) : 0, factor = 0;
        if (r < rows) {
            const f32 *ahead = row + (r + 1 < rows ? 2 : 1) * length;
            float sum = row_exp(log, row, out, length, largest, ahead);
            factor = sum == -log ? 0 : log ? log1pf(sum) : 1 / sum;
        }
        if (r > 0) {
            const f32 *from = (log ? row : out) - length;
            FOR_CHAINS(0, length, {
                vf32 v = vf32_load_upto(from + i, n);
                v = log ? v - last_largest - last_factor : v * last_factor;
                vf32_store_upto(out - length + i, v, n);
            });
        }
        last_largest = largest, last_factor = factor, largest = next_largest;
    }
}

KERNEL(softmax_rows, softmax_params)
{
    struct patch b = take_patch(&p->grid, &item);
    const f32 *x = (const f32 *)at(ctx, p->src) + b.row * p->length;
    f32 *y = (f32 *)at(ctx, p->dst) + b.row * p->length;
    if (p->log)
        forward_rows(1, x, y, b.rows, p->length);
    else
        forward_rows(0, x, y, b.rows, p->length);
}

enum { COLUMN_VECTORS = SOFTMAX_COLUMNS / VLEN };

/* One step of Kahan's summation, which keeps a long column accurate. */
INLINE void add_compensated(vf32 *sum, vf32 *excess, vf32 term)
{
    vf32 step = term - *excess, next = *sum + step;
    *excess = vf32_nan_to_zero((next - *sum) - step);
    *sum = next;
}

/* Runs the statements for each vector of a slab, with `e` its offset and `v` its column. */
#define FOR_SLAB(...)                                                                              \
    for (int64_t k = 0; k < length; k++)                                                           \
    FOR_VECTORS(0, cols, {                                                                         \
        int64_t e = k * stride + i, v = (int64_t)((uint64_t)i / VLEN);                             \
        __VA_ARGS__;                                                                               \
    })

static void forward_slab(int log, const f32 *x, f32 *y, int64_t length, int64_t stride,
                         int64_t cols)
{
    vf32 largest[COLUMN_VECTORS], sum[COLUMN_VECTORS], excess[COLUMN_VECTORS], ones[COLUMN_VECTORS];
    for (int64_t v = 0; v * VLEN < cols; v++)
        largest[v] = vf32_splat(-FLT_MAX), sum[v] = excess[v] = ones[v] = (vf32){0};
    FOR_SLAB(largest[v] = vf32_max(largest[v], vf32_load_upto(x + e, n)));
    FOR_SLAB({
        vf32 shifted = vf32_load_upto(x + e, n) - largest[v], term = vf32_exp_quick(shifted);
        add_compensated(&sum[v], &excess[v], log ? without_ones(term, &ones[v]) : term);
        vf32_store_upto(y + e, log ? shifted : term, n);
    });
    for (int64_t v = 0; v * VLEN < cols; v++)
        sum[v] = vf32_select(sum[v] + ones[v] == 0, (vf32){0},
                             log ? vf32_log1p(ones[v] - 1 + sum[v]) : 1 / sum[v]);
    FOR_SLAB({
        vf32 kept = vf32_load_upto(y + e, n);
        vf32_store_upto(y + e, log ? kept - sum[v] : kept * sum[v], n);
    });
}

KERNEL(softmax_columns, softmax_params)
{
    struct patch b = take_patch(&p->grid, &item);
    for (int64_t r = b.row; r < b.row + b.rows; r++) {
        int64_t first = r * p->length * p->grid.cols + b.col;
        forward_slab(p->log, (const f32 *)at(ctx, p->src) + first, (f32 *)at(ctx, p->dst) + first,
                     p->length, p->grid.cols, b.cols);
    }
}

INLINE vf32 gradient_term(int log, const f32 *y, const f32 *diff, int64_t n)
{
    return log ? vf32_load_upto(diff, n) : vf32_load_upto(diff, n) * vf32_load_upto(y, n);
}

/* The difference is taken of halves, which cannot overflow. */
INLINE vf32 gradient(int log, const f32 *y, const f32 *diff, int64_t n, vf32 sum)
{
    vf32 value = vf32_load_upto(y, n), d = vf32_load_upto(diff, n);
    return log ? d - vf32_exp_quick(vf32_min(vf32_splat(88), value)) * sum
               : (value + value) * (d * 0.5f - sum * 0.5f);
}

KERNEL(softmax_backward_rows, softmax_params)
{
    struct patch b = take_patch(&p->grid, &item);
    const f32 *y = at(ctx, p->src), *diff = at(ctx, p->diff_dst);
    f32 *out = at(ctx, p->dst);
    int log = p->log;
    for (int64_t r = b.row; r < b.row + b.rows; r++) {
        int64_t start = r * p->length, end = start + p->length;
        double total = 0;
        for (int64_t first = start; first < end; first += SUM_BLOCK) {
            int64_t last = min64(first + SUM_BLOCK, end);
            vf32 sums[CHAINS] = {0};
            FOR_CHAINS(first, last, sums[chain] += gradient_term(log, y + i, diff + i, n));
            total += chain_sum(sums);
        }
        vf32 sum = vf32_splat((float)total);
        FOR_VECTORS(start, end,
                    vf32_store_upto(out + i, gradient(log, y + i, diff + i, n, sum), n));
    }
}

KERNEL(softmax_backward_columns, softmax_params)
{
    struct patch b = take_patch(&p->grid, &item);
    int64_t length = p->length, stride = p->grid.cols, cols = b.cols;
    int log = p->log;
    for (int64_t r = b.row; r < b.row + b.rows; r++) {
        int64_t first = r * length * stride + b.col;
        const f32 *y = (const f32 *)at(ctx, p->src) + first;
        const f32 *diff = (const f32 *)at(ctx, p->diff_dst) + first;
        f32 *out = (f32 *)at(ctx, p->dst) + first;
        vf32 sum[COLUMN_VECTORS], excess[COLUMN_VECTORS];
        for (int64_t v = 0; v * VLEN < cols; v++)
            sum[v] = excess[v] = (vf32){0};
        FOR_SLAB(add_compensated(&sum[v], &excess[v], gradient_term(log, y + e, diff + e, n)));
        FOR_SLAB(vf32_store_upto(out + e, gradient(log, y + e, diff + e, n, sum[v]), n));
    }
}
