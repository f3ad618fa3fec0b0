/* The weights' gradient. Winograd's product is linear in the weights, so its gradient has the same
 * transforms, with those of the outputs and of the weights transposed. */
#include "include/winograd_training.h"
#include "kernels/product/tile.h"
#include "kernels/winograd/inputs.h"
#include "kernels/winograd/transforms.h"

enum { POINTS = 36 };

/* Four outputs' gradients to six points, in place. */
INLINE void spread_outputs(vf32 y[6])
{
    vf32 even_a = add_scaled(y[0], 0.5f, y[2]), odd_a = add_scaled(y[1], 0.5f, y[3]);
    vf32 even_b = add_scaled(y[0], 2, y[2]), odd_b = add_scaled(y[1], 2, y[3]);
    y[5] = y[3];
    y[1] = add_scaled(even_a, POINT_A, odd_a);
    y[2] = add_scaled(even_a, -POINT_A, odd_a);
    y[3] = add_scaled(even_b, POINT_B, odd_b);
    y[4] = add_scaled(even_b, -POINT_B, odd_b);
}

/* Six points to three taps' gradients, in place. */
INLINE void gather_taps(vf32 g[6])
{
    vf32 sum_a = g[1] + g[2], difference_a = g[1] - g[2];
    vf32 sum_b = g[3] + g[4], difference_b = g[3] - g[4];
    g[0] = add_scaled(add_scaled(g[0], -2.0f / 3, sum_a), 1.0f / 6, sum_b);
    g[1] = add_scaled(difference_a * (-2 * POINT_A / 3), POINT_B / 6, difference_b);
    g[2] = add_scaled(g[5], 1.0f / 3, sum_b - sum_a);
}

/* The part of y under one tile. */
struct patch {
    const char *corner;
    int64_t height, width;
};

INLINE void spread_patch(int is_whole, const struct image *y, struct patch patch, int64_t count,
                         float *dst, int64_t point_stride)
{
    vf32 lines[4][6];
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        UNROLLED_FOR (int j = 0; j < 4; j++)
            lines[i][j] = is_whole || (i < patch.height && j < patch.width)
                              ? vf32_load_upto((const f32 *)(patch.corner + i * y->strides[3] +
                                                             j * y->strides[4]),
                                               count)
                              : (vf32){0};
        spread_outputs(lines[i]);
    }
    UNROLLED_FOR (int j = 0; j < 6; j++) {
        vf32 column[6] = {lines[0][j], lines[1][j], lines[2][j], lines[3][j]};
        spread_outputs(column);
        UNROLLED_FOR (int i = 0; i < 6; i++)
            vf32_store(dst + (i * 6 + j) * point_stride, column[i]);
    }
}

/* A strip of channels, into [point][tile][channel]. */
static void spread_strip(const struct image *y, const struct patch *patches, int64_t tiles,
                         int64_t first, int64_t channels, float *dst, int64_t point_stride)
{
    for (int64_t t = 0; t < tiles; t++, dst += WINOGRAD_STRIP)
        for (int64_t c = 0; c < channels; c += VLEN) {
            struct patch patch = patches[t];
            patch.corner += 4 * (first + c);
            if (patch.height >= 4 && patch.width >= 4 && c + VLEN <= channels)
                spread_patch(1, y, patch, VLEN, dst + c, point_stride);
            else
                spread_patch(0, y, patch, channels - c, dst + c, point_stride);
        }
}

/* One vector of one y channel's products, into its nine taps. */
INLINE void gather_filter(const float *products, int64_t point_stride, f32 *taps,
                          int64_t tap_stride, int64_t count, int adds)
{
    vf32 columns[6][6];
    UNROLLED_FOR (int j = 0; j < 6; j++) {
        UNROLLED_FOR (int i = 0; i < 6; i++)
            columns[j][i] = vf32_load(products + (i * 6 + j) * point_stride);
        gather_taps(columns[j]);
    }
    UNROLLED_FOR (int i = 0; i < 3; i++) {
        vf32 line[6];
        UNROLLED_FOR (int j = 0; j < 6; j++)
            line[j] = columns[j][i];
        gather_taps(line);
        UNROLLED_FOR (int j = 0; j < 3; j++, taps += tap_stride)
            vf32_store_upto(taps, adds ? line[j] + vf32_load_upto(taps, count) : line[j], count);
    }
}

/* A block of tiles, with a strip of y's channels and a panel of x's. */
struct pair {
    const float *x, *y;
    int64_t x_stride, y_stride, tiles, rows, cols;
    f32 *taps;
    int adds;
};

static void multiply_pair(const struct pair *pair, float *products, int64_t x_channels)
{
    uintptr_t rows[WINOGRAD_STRIP];
    for (int64_t r = 0; r < pair->rows; r++)
        rows[r] = (uintptr_t)(pair->y + r);
    int64_t offset, vectors = ceil_div(pair->cols, VLEN), width = vectors * VLEN;
    int64_t stride = spaced(pair->rows * width);
    struct tile t = {.rows = rows,
                     .offsets = &offset,
                     .taps = 1,
                     .depth = pair->tiles,
                     .step = 4 * WINOGRAD_STRIP,
                     .out_stride = width};
    for (int64_t point = 0; point < POINTS; point++) {
        offset = 4 * point * pair->y_stride;
        t.weights = pair->x + point * pair->x_stride;
        t.out = products + point * stride;
        /* The taps lie too far apart for the processor to fetch them by itself. */
        for (int64_t r = point / 9; r < pair->rows; r += POINTS / 9)
            for (int64_t c = 0; c < pair->cols; c += 16)
                __builtin_prefetch(pair->taps + (r * 9 + point % 9) * x_channels + c, 1, 2);
        multiply_f32(&t, pair->rows, vectors);
    }
    for (int64_t r = 0; r < pair->rows; r++)
        for (int64_t c = 0; c < pair->cols; c += VLEN) {
            const float *from = products + r * width + c;
            f32 *taps = pair->taps + r * 9 * x_channels + c;
            if (c + VLEN <= pair->cols)
                gather_filter(from, stride, taps, x_channels, VLEN, pair->adds);
            else
                gather_filter(from, stride, taps, x_channels, pair->cols - c, pair->adds);
        }
}

KERNEL(winograd_gradient, winograd_gradient_params)
{
    const struct window *w = p->x.src.windows;
    int64_t x_channels = p->x.src.channels, y_channels = p->y.channels;
    int64_t first_y = take_digit(&item, ceil_div(y_channels, p->block_y)) * p->block_y;
    int64_t first_x = take_digit(&item, ceil_div(x_channels, p->block_x)) * p->block_x;
    int64_t end_y = min64(first_y + p->block_y, y_channels);
    int64_t cols = min64(p->block_x, x_channels - first_x);
    int64_t start = p->tiles * item / p->splits, end = p->tiles * (item + 1) / p->splits;
    int64_t blocks = ceil_div(end - start, p->block_tiles);
    f32 *part = (f32 *)at(ctx, p->parts) + item * y_channels * 9 * x_channels + first_x;
    float *x_points = at(ctx, p->x_points), *y_points = at(ctx, p->y_points);
    struct winograd_params panel = p->x;

    for (int64_t block = 0; block < blocks; block++) {
        int64_t first = start + (end - start) * block / blocks;
        struct pair pair = {.y = y_points, .adds = block > 0};
        pair.tiles = start + (end - start) * (block + 1) / blocks - first;
        pair.y_stride = spaced(pair.tiles * WINOGRAD_STRIP);
        pair.x_stride = panel.point_stride = spaced(pair.tiles * ceil_div(cols, VLEN) * VLEN);
        for (int64_t c = 0; c < cols; c += TILE_N) {
            panel.src.at.offset = p->x.src.at.offset + 4 * (first_x + c);
            panel.depth = panel.src.channels = min64(TILE_N, cols - c);
            panel.row_stride = padded_depth(&panel);
            transform_rows(&panel, ctx, first, pair.tiles, x_points + c * pair.tiles);
        }
        struct patch patches[MAX_BLOCK_ROWS];
        for (int64_t t = 0; t < pair.tiles; t++) {
            struct place place = place_of(4, &p->x, first + t);
            uintptr_t offset = point_offset(&p->y, (struct point){0, place.y, place.x});
            patches[t] = (struct patch){(const char *)((uintptr_t)at(ctx, p->y.at) + offset) +
                                            place.n * p->y.strides[0],
                                        w[1].output - place.y, w[2].output - place.x};
        }
        for (int64_t row = first_y; row < end_y; row += WINOGRAD_STRIP) {
            pair.rows = min64(WINOGRAD_STRIP, end_y - row);
            spread_strip(&p->y, patches, pair.tiles, row, pair.rows, y_points, pair.y_stride);
            for (int64_t c = 0; c < cols; c += TILE_N) {
                pair.x = x_points + c * pair.tiles, pair.cols = min64(TILE_N, cols - c);
                pair.taps = part + row * 9 * x_channels + c;
                multiply_pair(&pair, at(ctx, p->products), x_channels);
            }
        }
    }
}
