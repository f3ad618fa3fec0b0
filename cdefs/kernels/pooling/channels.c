/* Pooling in f32 lanes, with a vector across contiguous channels. */
#include "kernels/pooling/overflow.h"
#include "kernels/pooling/runs.h"

enum reduction { SUM, MAX, MAX_AND_TAP };

/* Where a run's results go. Strides lead from one pixel to the next, and count elements. */
struct results {
    f32 *values;
    char *taps;
    int64_t stride, tap_stride;
    enum data_type tap_type;
};

/* `vectors` whole vectors from channel `c` on, or one vector with `n` lanes in use. */
INLINE void reduce_vectors(enum data_type type, enum reduction how, int vectors, int64_t n,
                           const struct run *run, const char *src, int64_t c,
                           const struct coding *coding, struct results to)
{
    vf32 acc[8];
    vs32 tap[8];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        acc[v] = pool_start(how != SUM);
        tap[v] = vs32_splat(how == MAX_AND_TAP && run->count ? run->indices[0] : 0);
    }
    src += c * type_size(type);
    int64_t t = 0;
    /* The result starts as the first tap, which saves one step. In a small window that is much of
     * the work. */
    if (how != MAX_AND_TAP && run->count) {
        const char *from = src + run->offsets[0];
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            acc[v] = load_taps(type, from + v * VLEN * type_size(type), n, coding);
        t = 1;
    }
    for (; t < run->count; t++) {
        const char *from = src + run->offsets[t];
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            vf32 x = load_taps(type, from + v * VLEN * type_size(type), n, coding);
            if (how == MAX_AND_TAP) {
                vs32 wins = (x > acc[v]) | (x != x);
                tap[v] = (vs32)vf32_select(wins, (vf32)vs32_splat(run->indices[t]), (vf32)tap[v]);
                acc[v] = vf32_select(wins, x, acc[v]);
            } else {
                acc[v] = pool_step(how == MAX, acc[v], x);
            }
        }
    }
    /* A power of two has an exact inverse. */
    if (how == SUM && (float_bits(run->divisor) & 0x7fffff))
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            acc[v] /= run->divisor;
    else if (how == SUM)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            acc[v] *= run->inverse;
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        vf32 x = acc[v];
        int64_t lane = c + v * VLEN;
        vf32_store_upto(to.values + lane, type_is_integer(type) ? x * coding->size : x, n);
        if (how == MAX_AND_TAP && to.tap_type == TYPE_U8)
            vf32_store_as_upto(TYPE_U8, to.taps + lane, vf32_from_s32(tap[v]), n);
        else if (how == MAX_AND_TAP)
            vf32_store_upto((f32 *)to.taps + lane, (vf32)tap[v], n);
    }
}

INLINE void reduce_run_as(enum data_type type, enum reduction how, const struct run *run,
                          struct coding coding, struct results to)
{
    int64_t channels = run->channels;
    for (int64_t i = 0; i < run->pixels; i++) {
        const char *src = run->src + i * run->step;
        struct results pixel = to;
        pixel.values += i * to.stride;
        if (how == MAX_AND_TAP)
            pixel.taps += i * to.tap_stride * type_size(to.tap_type);
        int64_t c = 0;
        if (type == TYPE_F32 && how != MAX_AND_TAP)
            for (; c + 8 * VLEN <= channels; c += 8 * VLEN)
                reduce_vectors(type, how, 8, VLEN, run, src, c, &coding, pixel);
        if (type == TYPE_F32 || how != MAX_AND_TAP)
            for (; c + 4 * VLEN <= channels; c += 4 * VLEN)
                reduce_vectors(type, how, 4, VLEN, run, src, c, &coding, pixel);
        for (; c < channels; c += VLEN)
            reduce_vectors(type, how, 1, channels - c, run, src, c, &coding, pixel);
    }
}

NOINLINE void reduce_run(const struct pooling_params *p, const struct run *run,
                         const struct coding *coding, const struct results *to)
{
#define REDUCE(type)                                                                               \
    if (p->algorithm != POOLING_MAX)                                                               \
        reduce_run_as(type, SUM, run, *coding, *to);                                               \
    else if (p->workspace.at.slot)                                                                 \
        reduce_run_as(type, MAX_AND_TAP, run, *coding, *to);                                       \
    else                                                                                           \
        reduce_run_as(type, MAX, run, *coding, *to)
    FOR_POOLED_TYPE(p->src.type, REDUCE);
}

/* Pools the first pixel of a run whose taps do not fit in one list. The lists' results are combined
 * in double precision. */
NOINLINE void reduce_long(const struct pooling_params *p, const struct pooled_row *r,
                          struct run *run, struct coding coding, const struct results *to)
{
    double totals[POOLING_CHANNELS], divisor = run->divisor;
    float values[POOLING_CHANNELS], size = coding.size;
    int32_t taps[POOLING_CHANNELS];
    struct results part = {values, (char *)taps, 0, 0, TYPE_S32};
    int is_max = p->algorithm == POOLING_MAX;
    run->pixels = 1;
    run->divisor = run->inverse = coding.size = 1;
    for (int64_t first = 0; first < run->total; first += POOLING_TAPS) {
        list_taps(p, r, run, first);
        reduce_run(p, run, &coding, &part);
        for (int64_t c = 0; c < r->channels; c++)
            if (!is_max) {
                totals[c] = (first ? totals[c] : 0) + values[c];
            } else if (!first || values[c] > totals[c] || values[c] != values[c]) {
                totals[c] = values[c];
                if (to->taps)
                    ((s32 *)to->taps)[c] = taps[c];
            }
    }
    for (int64_t c = 0; c < r->channels; c++)
        to->values[c] = (float)(is_max ? totals[c] : totals[c] / divisor) * size;
}

KERNEL(pooling_channels, pooling_params)
{
    _Alignas(vf32) float data[POOLING_BLOCK];
    const int64_t *dims = p->dst.dims;
    struct pooled_row r = first_row(p, ctx, item);
    struct coding coding = coding_of(p, ctx);
    struct results to = {.stride =
                             p->is_direct ? p->dst.strides[4] : ceil_div(r.channels, VLEN) * VLEN,
                         .tap_stride = p->workspace.strides[4],
                         .tap_type = p->workspace.type};
    struct runs runs;
    forget_lists(&runs);
    do {
        for (int64_t col = r.col; col < r.col_end;) {
            struct run *run = start_run(p, &r, col, &runs);
            to.values = p->is_direct ? (f32 *)output_at(ctx, &p->dst, &r, col)
                                     : data + (col - r.col) * to.stride;
            if (p->workspace.at.slot)
                to.taps = output_at(ctx, &p->workspace, &r, col);
            if (run->total > POOLING_TAPS)
                reduce_long(p, &r, run, coding, &to);
            else
                reduce_run(p, run, &coding, &to);
            if (may_have_overflowed(p, to.values, run->pixels, to.stride, r.channels))
                for (int64_t i = 0; i < run->pixels; i++)
                    for (int64_t c = 0; c < r.channels; c++)
                        mend_average(p, ctx, (int64_t[]){r.n, r.channel + c, r.od, r.oh, col + i},
                                     to.values + i * to.stride + c);
            col += run->pixels;
        }
        if (!p->is_direct) {
            int64_t row = ((r.n * dims[2] + r.od) * dims[3] + r.oh) * dims[4] + r.col;
            struct block block = {data, to.stride, row, r.col_end - r.col, r.channel, r.channels};
            epilogue_apply(&p->epilogue, ctx, &block);
        }
    } while (next_row(p, ctx, &r));
}
