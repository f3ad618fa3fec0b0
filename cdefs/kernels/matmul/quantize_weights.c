/* Chooses each group's scale and zero point for the least squared error, a vector of columns at a
 * time. Each trial rounds with a guessed step, and then fits the scale to those codes. */
#include "include/matmul.h"
#include "simd.h"

enum { TRIALS = 21 };

/* A group of VLEN columns, divided by their largest sizes so that no square can overflow. */
struct group {
    vf32 *values;
    int64_t count;
    vf32 low, high;
};

struct choice {
    vf32 inverse_step, zero_point, scale, error;
};

/* A code, less its zero point. */
INLINE vf32 level(const struct group *g, const struct choice *c, int64_t k)
{
    vf32 nearest = vf32_round(g->values[k] * c->inverse_step);
    return vf32_clamp(nearest, g->low - c->zero_point, g->high - c->zero_point);
}

INLINE void try_choice(const struct group *g, vf32 inverse_step, vf32 zero_point,
                       struct choice *best)
{
    struct choice c = {inverse_step, vf32_clamp(zero_point, g->low, g->high), {0}, {0}};
    /* Sums of what the guessed step leaves over are small, so they keep their precision. */
    vf32 step = 1 / inverse_step, squares = {0}, along = {0};
    for (int64_t k = 0; k < g->count; k++) {
        vf32 code = level(g, &c, k), rest = vf32_fma(code, -step, g->values[k]);
        squares = vf32_fma(code, code, squares);
        along = vf32_fma(code, rest, along);
        c.error = vf32_fma(rest, rest, c.error);
    }
    vf32 correction = along / vf32_max(squares, vf32_splat(1));
    c.error -= correction * along;
    vs32 wins = c.error < best->error;
    best->inverse_step = vf32_select(wins, c.inverse_step, best->inverse_step);
    best->zero_point = vf32_select(wins, c.zero_point, best->zero_point);
    best->scale = vf32_select(wins, step + correction, best->scale);
    best->error = vf32_select(wins, c.error, best->error);
}

/* `least` and `most` are the extremes of the values and zero. */
static struct choice search(const struct group *g, vf32 least, vf32 most, int has_zero_point)
{
    struct choice best = {.error = vf32_splat(INFINITY)};
    vf32 span = vf32_max(most - least, vf32_splat(1));
    vf32 sign = vf32_select(most > -least, vf32_splat(1), vf32_splat(-1));
    for (int trial = 0; trial < TRIALS; trial++) {
        /* From -1 to 1, and 0 first, so that plain rounding wins a tie. */
        float change = (float)((trial + TRIALS / 2) % TRIALS - TRIALS / 2) / (TRIALS / 2);
        if (has_zero_point) {
            vf32 inverse_step = (g->high - g->low + 1.5f * change) / span;
            vf32 centred = (g->high + g->low - (most + least) * inverse_step) / 2;
            try_choice(g, inverse_step, vf32_round(centred - 0.5f), &best);
            try_choice(g, inverse_step, vf32_round(centred - 0.5f) + 1, &best);
        } else {
            /* The lowest code reaches furthest, so it takes the extreme, whatever its sign. */
            try_choice(g, sign * (g->low + change), (vf32){0}, &best);
            if (change == 0)
                try_choice(g, g->high, (vf32){0}, &best);
        }
    }
    return best;
}

/* An item is one group of VLEN columns. */
KERNEL(quantize_weights, quantize_weights_params)
{
    int64_t col = take_digit(&item, ceil_div(p->cols, VLEN)) * VLEN, first = item * p->group;
    int64_t cols = min64(VLEN, p->cols - col);
    struct group g = {at(ctx, p->values), min64(p->group, p->depth - first),
                      vf32_splat((float)p->low), vf32_splat((float)p->high)};
    const char *src = (const char *)at(ctx, p->src.at) + first * p->src.row_stride;
    vf32 least = {0}, most = {0};
    for (int64_t k = 0; k < g.count; k++, src += p->src.row_stride) {
        vf32 x = {0};
        UNROLLED_FOR (int i = 0; i < VLEN; i++)
            x[i] = *(const f32 *)(src + (col + min64(i, cols - 1)) * p->src.col_stride);
        g.values[k] = x;
        least = vf32_min(least, x);
        most = vf32_max(most, x);
    }
    vf32 size = vf32_max(most, -least), divisor = vf32_select(size > 0, size, vf32_splat(1));
    for (int64_t k = 0; k < g.count; k++)
        g.values[k] /= divisor;

    struct choice best = search(&g, least / divisor, most / divisor, p->zero_points.slot != 0);
    vf32_store_upto((f32 *)at(ctx, p->scales) + item * p->cols + col, best.scale * size, cols);
    if (p->zero_points.slot)
        vf32_store_as_upto(TYPE_U8, (u8 *)at(ctx, p->zero_points) + item * p->cols + col,
                           best.zero_point, cols);
    for (int64_t k = 0; k < g.count; k++)
        vf32_store_as_upto(p->low < 0 ? TYPE_S8 : TYPE_U8,
                           (u8 *)at(ctx, p->codes) + (first + k) * p->cols + col,
                           level(&g, &best, k) + best.zero_point, cols);
}
