#include "kernels/winograd/lines.h"

enum { MAX_POINTS = 2 * WINOGRAD_PAIRS + 2 };

/* Expands `call(pairs)` with the constant number of pairs of points. */
#define FOR_PAIRS(p, call)                                                                         \
    switch ((p)->points) {                                                                         \
    case 6: call(2); break;                                                                        \
    case 8: call(3); break;                                                                        \
    default: call(4);                                                                              \
    }

/* A tile: its image, its first output on each axis, and that output's phase of the dilation. */
struct cursor {
    int64_t n, at[3], phase;
};

static struct cursor cursor_at(const struct winograd_params *p, int64_t row)
{
    const struct window *w = p->src.windows;
    const int axis = p->line.axis;
    struct cursor c;
    c.at[2] = take_digit(&row, p->tiles_wide);
    c.at[1] = take_digit(&row, p->tiles_high);
    c.at[0] = take_digit(&row, w[0].output);
    c.n = row;
    c.phase = c.at[axis] % w[axis].dilation;
    c.at[axis] = first_output(p->m, c.at[axis], w[axis].dilation);
    return c;
}

INLINE void advance(const struct winograd_params *p, struct cursor *c)
{
    const struct window *w = p->src.windows;
    UNROLLED_FOR (int a = 2; a >= 0; a--) {
        int is_tiled = a == p->line.axis;
        if (is_tiled && ++c->phase == w[a].dilation) {
            c->phase = 0;
            c->at[a] += (p->m - 1) * w[a].dilation;
        }
        if (++c->at[a] < w[a].output)
            return;
        c->at[a] = 0;
        c->phase = is_tiled ? 0 : c->phase;
    }
    c->n++;
}

/* A monic polynomial of this degree, with its powers replaced by every other element of d. */
INLINE vf32 combine(int degree, const float *coefficients, const vf32 *d)
{
    vf32 sum = d[2 * degree];
    UNROLLED_FOR (int k = 0; k < degree; k++)
        sum = vf32_fma(vf32_splat(coefficients[k]), d[2 * k], sum);
    return sum;
}

/* The source under one run of a tile. Bit i of `inside` says that input i is inside the image. */
struct run {
    uintptr_t first, step;
    unsigned inside;
    int64_t channels;
};

/* One vector of channels. It is stored whole, so the next run overwrites what lies past them. */
INLINE void transform_vector(int pairs, int whole, const struct winograd_line *l, struct run run,
                             int64_t count, float *dst, int64_t point_stride)
{
    vf32 d[MAX_POINTS];
    UNROLLED_FOR (int i = 0; i < 2 * pairs + 2; i++, run.first += run.step)
        d[i] = whole || run.inside >> i & 1 ? vf32_load_upto((const f32 *)run.first, count)
                                            : (vf32){0};
    vf32_store(dst, combine(pairs, l->product, d));
    UNROLLED_FOR (int i = 0; i < pairs; i++) {
        vf32 even = combine(pairs - 1, l->quotients[i], d + 2);
        vf32 odd = combine(pairs - 1, l->quotients[i], d + 1) * l->powers[i][1];
        vf32_store(dst + (2 * i + 1) * point_stride, even + odd);
        vf32_store(dst + (2 * i + 2) * point_stride, even - odd);
    }
    vf32_store(dst + (2 * pairs + 1) * point_stride, combine(pairs, l->product, d + 1));
}

INLINE void transform_run(int pairs, const struct winograd_line *l, struct run run, float *dst,
                          int64_t point_stride)
{
    int64_t left = run.channels;
    if (run.inside + 1 == 4u << 2 * pairs) {
        for (; left >= VLEN; left -= VLEN, run.first += sizeof(vf32), dst += VLEN)
            transform_vector(pairs, 1, l, run, VLEN, dst, point_stride);
        if (left > 0)
            transform_vector(pairs, 1, l, run, left % VLEN, dst, point_stride);
        return;
    }
    for (; left > 0; left -= VLEN, run.first += sizeof(vf32), dst += VLEN)
        transform_vector(pairs, 0, l, run, left, dst, point_stride);
}

/* The runs of one line of the image, whose first tap is input `start` along the tiled axis. */
INLINE float *transform_line(int pairs, const struct winograd_params *p,
                             const struct winograd_line *l, uintptr_t line, int is_inside,
                             int64_t start, float *dst)
{
    const struct window *w = &p->src.windows[l->axis];
    const int64_t points = 2 * pairs + 2, step = w->stride * w->dilation;
    const int64_t channels = p->src.channels, pixel = p->src.strides[2 + l->axis];
    for (int64_t chunk = 0; chunk < l->chunks; chunk++, start += (points - p->m + 1) * step) {
        /* Phases that follow each other in memory, and are all inside, make one run. */
        int64_t last = start + (points - 1) * step + w->stride - 1;
        int64_t phases = pixel == 4 * channels && start >= 0 && last < w->input ? w->stride : 1;
        for (int64_t at = start; at < start + w->stride; at += phases, dst += phases * channels) {
            struct range is = range_inside(at, step, is_inside ? points : 0, w->input);
            struct run run = {line + (uintptr_t)at * (uintptr_t)pixel,
                              (uintptr_t)step * (uintptr_t)pixel,
                              is_inside ? (1u << is.end) - (1u << is.first) : 0, phases * channels};
            transform_run(pairs, l, run, dst, p->point_stride);
        }
    }
    return dst;
}

INLINE void transform_rows_as(int pairs, const struct winograd_params *p, uintptr_t src,
                              int64_t first, int64_t rows, float *dst)
{
    const struct winograd_line l = p->line;
    const int across = 3 - l.axis;
    const struct window *d = p->src.windows, *w = d + l.axis, *h = d + across;
    const int64_t *strides = p->src.strides;
    for (struct cursor c = cursor_at(p, first); rows > 0; rows--, advance(p, &c)) {
        float *next = dst;
        for (int64_t kd = 0; kd < d->kernel; kd++)
            for (int64_t kh = 0; kh < h->kernel; kh++) {
                uint64_t z = (uint64_t)(c.at[0] * d->stride - d->before + kd * d->dilation);
                uint64_t y = (uint64_t)(c.at[across] * h->stride - h->before + kh * h->dilation);
                uintptr_t line = src + (uintptr_t)(c.n * strides[0]) + z * (uintptr_t)strides[2] +
                                 y * (uintptr_t)strides[2 + across];
                next = transform_line(pairs, p, &l, line,
                                      z < (uint64_t)d->input && y < (uint64_t)h->input,
                                      c.at[l.axis] * w->stride - w->before, next);
            }
        dst += p->row_stride;
    }
}

void transform_line_rows(const struct winograd_params *p, const struct context *ctx, int64_t first,
                         int64_t rows, float *dst)
{
#define TRANSFORM(pairs)                                                                           \
    transform_rows_as(pairs, p, (uintptr_t)at(ctx, p->src.at), first, rows, dst)
    FOR_PAIRS(p, TRANSFORM)
}

/* The outputs of one tile that exist, as rows of the epilogue. */
struct spread {
    int64_t first, step, count;
};

INLINE struct spread spread_at(const struct winograd_params *p, const struct cursor *c)
{
    const struct window *w = p->src.windows, *along = w + p->line.axis;
    return (struct spread){
        ((c->n * w[0].output + c->at[0]) * w[1].output + c->at[1]) * w[2].output + c->at[2],
        along->dilation * (p->line.axis == 1 ? w[2].output : 1),
        range_inside(c->at[p->line.axis], along->dilation, p->m, along->output).end};
}

/* A tile's way to finish and store, copied so that it stays in registers. */
struct sink {
    const f32 *bias, *addend;
    f32 *out;
    int64_t addend_stride, out_stride;
    vf32 low, high;
};

INLINE struct sink sink_of(const struct tile *to)
{
    return (struct sink){to->adds[1].data,    to->adds[2].data, to->out,
                         to->adds[2].stride,  to->out_stride,   vf32_splat(to->low),
                         vf32_splat(to->high)};
}

INLINE void store_in_sink(const struct sink *s, int64_t row, int64_t col, vf32 x)
{
    if (s->bias)
        x += vf32_load(s->bias + col);
    if (s->addend)
        x += vf32_load(s->addend + row * s->addend_stride + col);
    vf32_store(s->out + row * s->out_stride + col, vf32_clamp(x, s->low, s->high));
}

INLINE void store_tile_as(int pairs, const struct winograd_params *p, const float *products,
                          int64_t point_stride, int64_t cols, const struct tile *to,
                          struct spread at)
{
    const struct winograd_line *l = &p->line;
    const struct sink sink = sink_of(to);
    const int m = p->m;
    for (int64_t c = 0; c < cols; c += VLEN, products += VLEN) {
        vf32 y[WINOGRAD_OUTPUTS], infinity = vf32_load(products + (2 * pairs + 1) * point_stride);
        y[0] = vf32_load(products);
        UNROLLED_FOR (int j = 1; j < WINOGRAD_OUTPUTS; j++)
            y[j] = j >= WINOGRAD_OUTPUTS - 2 && j == m - 1 ? infinity : (vf32){0};
        UNROLLED_FOR (int i = 0; i < pairs; i++) {
            vf32 plus = vf32_load(products + (2 * i + 1) * point_stride);
            vf32 minus = vf32_load(products + (2 * i + 2) * point_stride);
            vf32 parts[2] = {plus + minus, plus - minus};
            y[0] += parts[0];
            UNROLLED_FOR (int j = 1; j < WINOGRAD_OUTPUTS; j++)
                y[j] = vf32_fma(vf32_splat(l->powers[i][j]), parts[j % 2], y[j]);
        }
        UNROLLED_FOR (int j = 0; j < WINOGRAD_OUTPUTS; j++)
            if (j < at.count)
                store_in_sink(&sink, at.first + j * at.step, c, y[j]);
    }
}

NOINLINE void store_tile(const struct winograd_params *p, const float *products,
                         int64_t point_stride, int64_t cols, const struct tile *to,
                         struct spread at)
{
#define STORE(pairs) store_tile_as(pairs, p, products, point_stride, cols, to, at)
    FOR_PAIRS(p, STORE)
}

static void finish_rows(const struct winograd_params *p, const struct context *ctx,
                        struct block *held)
{
    if (held->rows)
        output_block(&p->output, ctx, held, 0);
    held->rows = 0;
}

/* Collects the outputs in their own order, so that the epilogue gets long blocks. Tiles go in
 * groups whose outputs are neighbours. A group of every phase leaves no gaps. */
static void store_by_epilogue(const struct winograd_params *p, const struct context *ctx,
                              const struct block *b, int64_t point_stride)
{
    struct block held = {at(ctx, p->lines), b->stride, 0, 0, b->col, b->cols};
    const struct tile to = {
        .low = -INFINITY, .high = INFINITY, .out = held.data, .out_stride = held.stride};
    struct cursor c = cursor_at(p, b->row);
    for (int64_t r = 0, tiles; r < b->rows; r += tiles) {
        struct spread group = spread_at(p, &c), next = group;
        int64_t most = min64(min64(group.step, LINE_PIXELS), b->rows - r);
        for (tiles = 0;
             tiles < most && next.first == group.first + tiles && next.count == group.count;
             tiles++) {
            advance(p, &c);
            next = spread_at(p, &c);
        }
        int has_gaps = tiles < group.step;
        if (has_gaps || held.row + held.rows != group.first || held.rows >= LINE_PIXELS) {
            finish_rows(p, ctx, &held);
            held.row = group.first;
        }
        for (int64_t i = 0; i < tiles; i++)
            store_tile(p, b->data + (r + i) * b->stride, point_stride, b->cols, &to,
                       (struct spread){held.rows + i, tiles, group.count});
        if (!has_gaps)
            held.rows += tiles * group.count;
        for (int64_t j = 0; has_gaps && j < group.count; j++)
            finish_rows(p, ctx,
                        &(struct block){held.data + j * tiles * b->stride, b->stride,
                                        group.first + j * group.step, tiles, b->col, b->cols});
    }
    finish_rows(p, ctx, &held);
}

void store_line_outputs(const struct winograd_params *p, const struct context *ctx,
                        const struct block *b, int64_t point_stride)
{
    struct tile to;
    if (!stores_anywhere(p, ctx, b, &to)) {
        store_by_epilogue(p, ctx, b, point_stride);
        return;
    }
    struct cursor c = cursor_at(p, b->row);
    for (int64_t r = 0; r < b->rows; r++, advance(p, &c))
        store_tile(p, b->data + r * b->stride, point_stride, b->cols, &to, spread_at(p, &c));
}
