#include "kernels/winograd/winograd.h"
#include "kernels/winograd/inputs.h"
#include "kernels/winograd/lines.h"
#include "kernels/winograd/outputs.h"

static const struct form {
    void (*transform)(const struct winograd_params *p, const struct context *ctx, int64_t first,
                      int64_t rows, float *dst);
    void (*store)(const struct winograd_params *p, const struct context *ctx, const struct block *b,
                  int64_t point_stride);
} FORMS[] = {
    [WINOGRAD_SQUARE] = {transform_rows, store_outputs},
    [WINOGRAD_LINE] = {transform_line_rows, store_line_outputs},
};

KERNEL(winograd_inputs, winograd_params)
{
    int64_t first = item * p->input_rows, rows = min64(p->input_rows, p->blocking.rows - first);
    float *dst = (float *)at(ctx, p->inputs) + first * p->row_stride;
    FORMS[p->form].transform(p, ctx, first, rows, dst);
}

/* Memory that is needed soon. */
struct ahead {
    uintptr_t address;
    int64_t bytes;
};

/* An item's panels take the streams in turn, so that each stream is fetched in equal parts. */
INLINE struct ahead next_of_streams(const struct winograd_params *p, const struct context *ctx,
                                    const struct share *s, int64_t panel)
{
    const struct stream *stream = &p->streams[take_digit(&panel, p->stream_count)];
    int64_t parts = p->points * ceil_div(s->cols, TILE_N) / p->stream_count;
    int64_t bytes = s->rows * stream->bytes_per_tile / parts;
    int64_t skipped = s->row * stream->bytes_per_tile + panel * bytes;
    return (struct ahead){(uintptr_t)at(ctx, stream->at) + (uintptr_t)skipped, bytes};
}

/* The products at one point, for one panel. */
INLINE void multiply_point(tile_fn *multiply, const struct winograd_params *p, struct tile *t,
                           const float *weights, struct ahead next, int64_t point_offset,
                           int64_t rows, int64_t vectors)
{
    int64_t offset, depth = p->depth;
    t->offsets = &offset;
    t->prefetch = next.address;
    t->adds[0] = (struct rows){NULL, t->out_stride};
    for (int64_t kd = 0; kd < p->depth_taps; kd++)
        for (int64_t k = 0; k < depth; k += p->block_depth) {
            int64_t skipped = (kd * depth + k) * vectors * VLEN;
            offset = 4 * (point_offset + kd * padded_depth(p) + k);
            t->depth = min64(p->block_depth, depth - k);
            t->weights = weights + skipped;
            t->prefetch_bytes = next.bytes * t->depth / (p->depth_taps * depth);
            multiply(t, rows, vectors);
            t->adds[0].data = t->out;
            t->prefetch += (uintptr_t)t->prefetch_bytes;
        }
}

void winograd_run(const struct winograd_params *p, const struct context *ctx, int64_t item,
                  tile_fn *multiply)
{
    struct share s = share_of(&p->blocking, item);
    /* There are few items, so they are cut evenly, and not into whole tiles. */
    s.row = p->blocking.rows * s.row_block / p->blocking.row_blocks;
    s.rows = p->blocking.rows * (s.row_block + 1) / p->blocking.row_blocks - s.row;
    int64_t points = p->points, depth = p->depth_taps * p->depth;
    const float *weights = at(ctx, p->weights);
    float *inputs = at(ctx, p->inputs), *products = at(ctx, p->products);
    if (p->inputs.slot == SLOT_LOCAL)
        FORMS[p->form].transform(p, ctx, s.row, s.rows, inputs);
    else
        inputs += s.row * p->row_stride;

    uintptr_t rows[MAX_BLOCK_ROWS];
    for (int64_t r = 0; r < s.rows; r++)
        rows[r] = (uintptr_t)(inputs + r * p->row_stride);
    struct tile t = {.rows = rows, .taps = 1, .step = 4, .out_stride = p->pass_cols};
    int64_t product_stride = spaced(s.rows * p->pass_cols), panels = 0;

    for (int64_t col = s.col, end = s.col + s.cols; col < end; col += p->pass_cols) {
        int64_t cols = min64(p->pass_cols, end - col);
        for (int64_t point = 0; point < points; point++)
            for (int64_t c = 0; c < cols; c += TILE_N) {
                int64_t vectors = ceil_div(min64(TILE_N, cols - c), VLEN);
                const float *panel =
                    weights + ((col + c) * points + point * vectors * VLEN) * depth;
                /* The weights that are needed next: this panel at the next point, or after the last
                 * point, those of the next pass. */
                int64_t ahead = point + 1 < points ? vectors * VLEN
                                                   : p->pass_cols * points - point * vectors * VLEN;
                t.out = products + point * product_stride + c;
                struct ahead next = {(uintptr_t)panel + (uintptr_t)(4 * ahead * depth),
                                     4 * depth * vectors * VLEN};
                if (p->stream_count)
                    next = next_of_streams(p, ctx, &s, panels++);
                multiply_point(multiply, p, &t, panel, next, point * p->point_stride, s.rows,
                               vectors);
            }
        struct block b = {products, p->pass_cols, s.row, s.rows, col, cols};
        FORMS[p->form].store(p, ctx, &b, product_stride);
    }
}

KERNEL(winograd, winograd_params)
{
    winograd_run(p, ctx, item, multiply_f32);
}
