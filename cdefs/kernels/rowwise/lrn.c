/* Local response normalization. A window's sum along any axis of any layout is a few shifted loads
 * of the flat tensor, with the lanes that fall off the axis masked. Where f32 could overflow, a
 * pass gives NaN, and the last one works those elements out again in double precision. */
#include "include/lrn.h"
#include "elementary.h"
#include "kernels/rowwise/rows.h"

/* A vector that may reach past either end of the tensor, with zeros there. */
NOINLINE vf32 load_at_edge(const f32 *terms, int64_t first, int64_t count)
{
    vf32 x = {0};
    for (int lane = 0; lane < VLEN; lane++)
        if (first + lane >= 0 && first + lane < count)
            x[lane] = terms[first + lane];
    return x;
}

/* The floats that are worked on together. */
enum { RUN = EXP_BATCH * VLEN };
#define FOR_RUN UNROLLED_FOR (int v = 0; v < EXP_BATCH; v++)

/* The windows of a pass. A line is one sweep of the axis, and `place` is where a run starts in it.
 */
struct windows {
    const f32 *terms;
    int64_t count, stride, back, on;
    int32_t line, place, step;
    vs32 lanes[EXP_BATCH];
};

/* Adds the terms from `shift` to `last` places on. A `side` of -1 or 1 masks the lanes that would
 * pass the start or the end of their line. */
INLINE void add_terms(int squares, int side, int is_at_edge, const struct windows *w, int64_t first,
                      int64_t shift, int64_t last, vf32 sums[EXP_BATCH])
{
    vs32 rooms[EXP_BATCH], distance = vs32_splat((int32_t)(side * shift));
    FOR_RUN
    {
        vs32 past = w->lanes[v] + (w->place - w->line), place = past + ((past < 0) & w->line);
        rooms[v] = side < 0 ? place + 1 : w->line - place;
    }
    for (; shift <= last; shift += w->stride, distance += (int32_t)(side * w->stride))
        FOR_RUN
        {
            int64_t i = first + v * VLEN + shift;
            vf32 x = is_at_edge && (i < 0 || i + VLEN > w->count)
                         ? load_at_edge(w->terms, i, w->count)
                         : vf32_load(w->terms + i);
            if (side)
                x = (vf32)((vs32)x & (rooms[v] > distance));
            sums[v] = squares ? vf32_fma(x, x, sums[v]) : sums[v] + x;
        }
}

INLINE void sum_next_run(int squares, struct windows *w, int64_t first, vf32 sums[EXP_BATCH])
{
    int64_t room = (int64_t)w->line - w->place - RUN;
    FOR_RUN sums[v] = (vf32){0};
    if (first < w->back || first + RUN + w->on > w->count) {
        add_terms(squares, -1, 1, w, first, -w->back, 0, sums);
        add_terms(squares, 1, 1, w, first, w->stride, w->on, sums);
    } else {
        int masks_start = w->place < w->back || room < 0, masks_end = room < w->on;
        if (masks_start)
            add_terms(squares, -1, 0, w, first, -w->back, -1, sums);
        add_terms(squares, 0, 0, w, first, masks_start ? 0 : -w->back, masks_end ? 0 : w->on, sums);
        if (masks_end)
            add_terms(squares, 1, 0, w, first, w->stride, w->on, sums);
    }
    w->place += w->place < w->line - w->step ? w->step : w->step - w->line;
}

/* What a pass needs besides its sums. `repairs` marks lanes whose result is not finite. */
struct finish {
    const f32 *src, *diff_dst;
    f32 *result, *diff_src;
    float k, factor, beta;
    int32_t low, high; /* the bits of floats */
    vs32 repairs;
};

#define FOR_USED FOR_RUN for (int64_t i = first + v * VLEN, n = used - v * VLEN; n > 0; n = 0)

/* Finishes the first `used` floats of a run. */
INLINE void finish_run(enum lrn_stage stage, int is_usual, struct finish *f, int64_t first,
                       int64_t used, vf32 sums[EXP_BATCH])
{
    vf32 powers[EXP_BATCH];
    if (stage == LRN_STORE) {
        FOR_USED vf32_store_upto(f->result + i, sums[v], n);
        return;
    }
    if (stage == LRN_BACKWARD) {
        FOR_USED
        {
            vf32 x = vf32_load_upto(f->src + i, n) * (-2 * f->factor * f->beta);
            x = vf32_fma(x, sums[v], vf32_load_upto(f->result + i, n));
            vf32_store_upto(f->result + i, x, n);
            f->repairs |= ~(vf32_abs(x) < INFINITY);
        }
        return;
    }
    FOR_RUN powers[v] = sums[v] = vf32_fma(sums[v], vf32_splat(f->factor), vf32_splat(f->k));
    if (is_usual) {
        FOR_RUN powers[v] = 1 / vf32_sqrt(powers[v] * vf32_sqrt(powers[v]));
    } else {
        FOR_RUN powers[v] = log_of_normal(powers[v], (vs32){0});
        exp2_of_products(powers, EXP_BATCH, -f->beta * LOG2_E);
    }
    FOR_USED
    {
        vs32 is_wild = ((vs32)sums[v] < f->low) | ((vs32)sums[v] > f->high);
        vf32 x = vf32_load_upto(f->src + i, n), power = (vf32)((vs32)powers[v] | is_wild);
        if (stage == LRN_FORWARD) {
            vf32_store_upto(f->result + i, x * power, n);
            f->repairs |= is_wild;
        } else {
            vf32 direct = vf32_load_upto(f->diff_dst + i, n) * power;
            vf32_store_upto(f->diff_src + i, direct, n);
            vf32_store_upto(f->result + i, direct * (x / sums[v]), n);
        }
    }
}

/* Returns whether any result needs repair. */
INLINE int run_pass(enum lrn_stage stage, int squares, int is_usual, const struct lrn_params *p,
                    const struct context *ctx, int64_t first, int64_t end)
{
    const struct lrn_axis *axis = &p->axis;
    int32_t line = (int32_t)(axis->length * axis->stride);
    struct windows w = {.terms = at(ctx, p->terms),
                        .count = p->count,
                        .stride = axis->stride,
                        .back = axis->before * axis->stride,
                        .on = axis->after * axis->stride,
                        .line = line,
                        .step = RUN % line,
                        .place = (int32_t)(first % line)};
    struct finish f = {.src = at(ctx, p->src),
                       .diff_dst = at(ctx, p->diff_dst),
                       .result = at(ctx, p->result),
                       .diff_src = at(ctx, p->diff_src),
                       .k = (float)p->lrn.k,
                       .factor = (float)p->lrn.factor,
                       .beta = (float)p->lrn.beta,
                       .low = (int32_t)float_bits(p->low),
                       .high = (int32_t)float_bits(p->high)};
    FOR_RUN
    {
        w.lanes[v] = vs32_iota() + v * VLEN;
        if (line < RUN)
            w.lanes[v] %= line;
    }
    /* Each run's sums are started a turn early, so the slow powers never wait for them. */
    vf32 sums[EXP_BATCH], next[EXP_BATCH];
    int64_t i = first;
    for (sum_next_run(squares, &w, i, sums); i + RUN < end; i += RUN) {
        sum_next_run(squares, &w, i + RUN, next);
        finish_run(stage, is_usual, &f, i, RUN, sums);
        FOR_RUN sums[v] = next[v];
    }
    finish_run(stage, is_usual, &f, i, end - i, sums);
    return vs32_any(f.repairs);
}

typedef double term_fn(const struct lrn_params *p, const struct context *ctx, int64_t index);

static double sum_in_doubles(const struct lrn_params *p, const struct context *ctx, term_fn *term,
                             int is_mirrored, int axis, int64_t index)
{
    if (axis == p->lrn.rank)
        return term(p, ctx, index);
    const struct lrn_axis *a = &p->lrn.axes[axis];
    int64_t place = index / a->stride % a->length;
    int64_t last = min64(is_mirrored ? a->before : a->after, a->length - 1 - place);
    double sum = 0;
    for (int64_t j = -min64(is_mirrored ? a->after : a->before, place); j <= last; j++)
        sum += sum_in_doubles(p, ctx, term, is_mirrored, axis + 1, index + j * a->stride);
    return sum;
}

INLINE double element(const struct context *ctx, struct ref tensor, int64_t index)
{
    return ((const f32 *)at(ctx, tensor))[index];
}

static double square(const struct lrn_params *p, const struct context *ctx, int64_t index)
{
    return element(ctx, p->src, index) * element(ctx, p->src, index);
}

static double power(const struct lrn_params *p, const struct context *ctx, int64_t index,
                    double exponent)
{
    return pow(p->lrn.k + p->lrn.factor * sum_in_doubles(p, ctx, square, 0, 0, index), exponent);
}

static double ratio(const struct lrn_params *p, const struct context *ctx, int64_t index)
{
    return element(ctx, p->diff_dst, index) * element(ctx, p->src, index) *
           power(p, ctx, index, -p->lrn.beta - 1);
}

NOINLINE void repair(const struct lrn_params *p, const struct context *ctx, int64_t first,
                     int64_t count, f32 *result)
{
    for (int64_t i = first; i < first + count; i++, result++) {
        if (isfinite(*result))
            continue;
        double x = element(ctx, p->src, i), scale = power(p, ctx, i, -p->lrn.beta);
        if (p->stage == LRN_FORWARD)
            *result = (float)(x * scale);
        else
            *result = (float)(element(ctx, p->diff_dst, i) * scale -
                              2 * p->lrn.factor * p->lrn.beta * x *
                                  sum_in_doubles(p, ctx, ratio, 1, 0, i));
    }
}

KERNEL(lrn, lrn_params)
{
    int64_t first = item * LRN_BLOCK, end = min64(first + LRN_BLOCK, p->count);
    int is_usual = p->lrn.beta == 0.75;
    int needs_repair = p->stage == LRN_FORWARD && p->squares && is_usual
                           ? run_pass(LRN_FORWARD, 1, 1, p, ctx, first, end)
                           : run_pass(p->stage, p->squares, is_usual, p, ctx, first, end);
    if (needs_repair)
        repair(p, ctx, first, end - first, (f32 *)at(ctx, p->result) + first);
}
