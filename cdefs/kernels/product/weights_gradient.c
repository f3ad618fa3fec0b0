#include "include/gemm.h"
#include "kernels/product/im2col.h"
#include "kernels/product/output.h"

/* One block of the reduction: `lines` runs of `width` output pixels. */
struct pixels {
    int64_t lines, width, count;
    uintptr_t addresses[MAX_BLOCK_ROWS];
    struct point corners[MAX_BLOCK_ROWS];
};

INLINE void pack_as(enum data_type type, const struct pixels *px, int64_t cols, float *panels)
{
    int64_t whole = cols / TILE_N * TILE_N, size = type_size(type);
    int64_t last_width = ceil_div(cols - whole, VLEN) * VLEN;
    for (int64_t i = 0; i < px->count; i++) {
        const char *src = (const char *)px->addresses[i];
        for (int64_t c = 0; c < whole; c += TILE_N)
            UNROLLED_FOR (int v = 0; v < TILE_N; v += VLEN)
                vf32_store(panels + c * px->count + i * TILE_N + v,
                           vf32_load_as(type, src + (c + v) * size));
        for (int64_t c = whole; c < cols; c += VLEN)
            vf32_store(panels + whole * px->count + i * last_width + c - whole,
                       vf32_load_as_upto(type, src + c * size, cols - c));
    }
}

/* Packs the gradient's columns at these pixels into panels. */
static void pack_gradient(const struct image *gradient, const struct pixels *px, int64_t cols,
                          float *panels)
{
    int contiguous = gradient->strides[1] == type_size(gradient->type);
    if (contiguous && gradient->type == TYPE_F32) {
        pack_as(TYPE_F32, px, cols, panels);
    } else if (contiguous) {
        pack_as(gradient->type, px, cols, panels);
    } else {
        for (int64_t c = 0, padded = ceil_div(cols, VLEN) * VLEN; c < padded; c++) {
            int64_t panel = c - c % TILE_N, width = min64(TILE_N, padded - panel);
            float *column = panels + panel * px->count + c - panel;
            for (int64_t i = 0; i < px->count; i++) {
                uintptr_t element = px->addresses[i] + (uintptr_t)(c * gradient->strides[1]);
                column[i * width] =
                    c < cols ? (float)load_scalar(gradient->type, (const void *)element, 0) : 0;
            }
        }
    }
}

static void add_column_sums(const float *panels, int64_t depth, int64_t cols, float *sums,
                            int first)
{
    for (int64_t c = 0, padded = ceil_div(cols, VLEN) * VLEN; c < cols; c += VLEN) {
        int64_t panel = c - c % TILE_N, width = min64(TILE_N, padded - panel), i = 0;
        const float *column = panels + panel * depth + c - panel;
        vf32 even = {0}, odd = {0};
        for (; i + 1 < depth; i += 2) {
            even += vf32_load(column + i * width);
            odd += vf32_load(column + (i + 1) * width);
        }
        even += i < depth ? odd + vf32_load(column + i * width) : odd;
        vf32_store_upto(sums + c, first ? even : even + vf32_load_upto(sums + c, cols - c),
                        cols - c);
    }
}

/* Gathers the source as [pixel][row], and returns the bytes from one pixel to the next. */
static int64_t gather_source(const struct image *src, const struct pixels *px, struct share s,
                             float *columns)
{
    int64_t stride = (ceil_div(s.rows, 16) | 1) * 64;
    struct column_copy copy = {src, px->addresses, px->corners, px->count, WORD_F32, 0, stride};
    for (int64_t done = 0, count; done < s.rows; done += count) {
        int64_t tap = s.row + done, channel = take_digit(&tap, src->channels);
        count = min64(src->channels - channel, s.rows - done);
        copy_tap(&copy, tap, channel, count, (char *)(columns + done));
    }
    return stride;
}

static void locate_rows(const struct image *src, struct share s, uintptr_t *rows)
{
    for (int64_t done = 0; done < s.rows;) {
        int64_t tap = s.row + done, channel = take_digit(&tap, src->channels);
        uintptr_t offset = point_offset(src, tap_point(src->windows, tap));
        for (; channel < src->channels && done < s.rows; channel++)
            rows[done++] = offset + (uintptr_t)(channel * src->strides[1]);
    }
}

struct span {
    uintptr_t first;
    int64_t bytes;
};

/* Where the next block's pixels are likely to lie, if the item reads most of that memory. */
static struct span next_block(const struct pixels *px, int64_t pixel_bytes)
{
    uintptr_t last = px->addresses[px->count - 1], bytes = last - px->addresses[0];
    return bytes < (uintptr_t)(2 * px->count * pixel_bytes) ? (struct span){last, (int64_t)bytes}
                                                            : (struct span){0};
}

KERNEL(weights_gradient, weights_gradient_params)
{
    struct share s = share_of(&p->blocking, item);
    int64_t split = s.batch, group = take_digit(&split, p->groups);
    int64_t width = p->src.windows[2].output, per_line = ceil_div(width, p->block_width);
    int64_t blocks = ceil_div(p->lines, p->block_lines) * per_line;
    int64_t first_block = blocks * split / p->splits, end_block = blocks * (split + 1) / p->splits;
    int64_t first_col = group * p->blocking.cols + s.col;
    uintptr_t src =
        (uintptr_t)at(ctx, p->src.at) + (uintptr_t)(group * p->src.channels * p->src.strides[1]);
    uintptr_t gradient =
        (uintptr_t)at(ctx, p->gradient.at) + (uintptr_t)(first_col * p->gradient.strides[1]);
    float *panels = at(ctx, p->panels), *columns = at(ctx, p->columns);
    float *column_sums = s.row_block == 0 ? at(ctx, p->column_sums) : NULL;

    uintptr_t rows[MAX_BLOCK_ROWS];
    int64_t offsets[MAX_BLOCK_ROWS] = {0};
    if (columns)
        for (int64_t r = 0; r < s.rows; r++)
            rows[r] = (uintptr_t)(columns + r);
    else
        locate_rows(&p->src, s, rows);

    for (int64_t block = first_block; block < end_block; block++) {
        struct pixels px;
        int64_t line = block, x = take_digit(&line, per_line) * p->block_width;
        line *= p->block_lines;
        px.lines = min64(p->block_lines, p->lines - line);
        px.width = min64(p->block_width, width - x);
        px.count = px.lines * px.width;
        int first = block == first_block, last = block == end_block - 1;

        locate_pixels(&p->gradient, gradient, line * width + x, px.count, px.addresses, NULL);
        struct span ahead = next_block(&px, 4 * s.cols);
        pack_gradient(&p->gradient, &px, s.cols, panels);
        if (column_sums)
            add_column_sums(panels, px.count, s.cols,
                            column_sums + split * p->groups * p->blocking.cols + first_col, first);
        if (s.rows == 0)
            continue;

        struct tile t = {
            .rows = rows, .offsets = offsets, .taps = 1, .depth = px.count, .zeros = 1};
        locate_pixels(&p->src, src, line * width + x, px.count, px.addresses,
                      columns ? px.corners : NULL);
        struct span source_ahead = next_block(&px, 4 * min64(s.rows, p->src.channels));
        ahead = last ? (struct span){0} : source_ahead.bytes > ahead.bytes ? source_ahead : ahead;
        t.prefetch = ahead.first, t.prefetch_bytes = ahead.bytes / ceil_div(s.cols, TILE_N);
        if (columns) {
            t.step = gather_source(&p->src, &px, s, columns);
        } else {
            for (int64_t i = 0; i < px.lines; i++)
                offsets[i] = (int64_t)px.addresses[i * px.width];
            t.taps = px.lines;
            t.depth = px.width;
            t.step = px.width > 1 ? (int64_t)(px.addresses[1] - px.addresses[0]) : 0;
        }
        for (int64_t c = 0; c < s.cols; c += TILE_N) {
            struct block b = {(float *)at(ctx, p->sums) + c * s.rows,
                              TILE_N,
                              split * p->blocking.rows + s.row,
                              s.rows,
                              first_col + c,
                              min64(TILE_N, s.cols - c)};
            t.adds[0].data = NULL;
            t.weights = panels + c * px.count;
            if (multiply_panel(multiply_f32, &t, &p->output, ctx, &b, first, last))
                output_block(&p->output, ctx, &b, 0);
            t.prefetch += (uintptr_t)t.prefetch_bytes;
        }
    }
}

KERNEL(split_sum, split_sum_params)
{
    _Alignas(vf32) float data[MAP_BLOCK];
    struct block b = block_of_item(data, item, p->rows, p->cols, p->block_rows, p->block_cols);
    memset(data, 0, (size_t)(b.rows * b.stride) * sizeof(float));
    for (int64_t split = 0; split < p->splits; split++)
        for (int64_t r = 0; r < b.rows; r++) {
            const float *part =
                (float *)at(ctx, p->parts) + (split * p->rows + b.row + r) * p->cols;
            float *sum = data + r * b.stride;
            for (int64_t c = 0; c < b.cols; c += VLEN)
                vf32_store(sum + c,
                           vf32_load(sum + c) + vf32_load_upto(part + b.col + c, b.cols - c));
        }
    epilogue_apply(&p->epilogue, ctx, &b);
}
