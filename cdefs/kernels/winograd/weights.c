#include "kernels/winograd/weights.h"
#include "kernels/product/tile.h"
#include "kernels/winograd/integers.h"

INLINE void transform_line(int m, enum data_type type, vf32 g[6])
{
    if (type == TYPE_S8)
        transform_integer_taps(m, g);
    else
        transform_taps(m, g);
}

/* The points of one input channel, for up to VLEN columns. */
INLINE void transform_filter(int m, const struct winograd_weights_params *p, const char *src,
                             int64_t first, int64_t cols, vf32 points[6][6])
{
    const int64_t *strides = p->strides;
    _Alignas(vf32) float taps[9][VLEN] = {0};
    for (int64_t c = 0; c < cols; c++)
        UNROLLED_FOR (int i = 0; i < 9; i++) {
            int64_t offset = first + c * strides[0] + i / 3 * strides[3] + i % 3 * strides[4];
            taps[i][c] = (float)load_scalar(p->type, src, offset);
        }
    vf32 columns[3][6];
    UNROLLED_FOR (int x = 0; x < 3; x++) {
        UNROLLED_FOR (int y = 0; y < 3; y++)
            columns[x][y] = vf32_load(taps[3 * y + x]);
        transform_line(m, p->type, columns[x]);
    }
    for (int y = 0; y < m + 2; y++) {
        UNROLLED_FOR (int x = 0; x < 3; x++)
            points[y][x] = columns[x][y];
        transform_line(m, p->type, points[y]);
    }
}

INLINE void pack_weights(int m, const struct winograd_weights_params *p, const char *src, s32 *dst,
                         int64_t cols, int64_t width)
{
    const int64_t each = p->type == TYPE_S8 ? 2 : 1, words = ceil_div(p->channels, each);
    for (int64_t kd = 0; kd < p->depth_taps; kd++)
        for (int64_t channel = 0; channel < p->channels; channel++) {
            vf32 points[6][6];
            transform_filter(m, p, src, channel * p->strides[1] + kd * p->strides[2], cols, points);
            s32 *word = dst + (kd * words + channel / each) * width;
            for (int i = 0; i < (m + 2) * (m + 2); i++, word += p->depth_taps * words * width) {
                vs32 x = (vs32)points[i / (m + 2)][i % (m + 2)];
                if (each == 2) {
                    vu32 half = (vu32)vf32_round_to_s32((vf32)x) & 0xffff;
                    x = (vs32)(channel % 2 ? half << 16 | (vu32)vs32_load(word) : half);
                }
                vs32_store(word, x);
            }
        }
}

/* An item is one vector of columns. */
KERNEL(winograd_weights, winograd_weights_params)
{
    int64_t col = item * VLEN, panel = col - col % TILE_N, points = (p->m + 2) * (p->m + 2);
    int64_t width = min64(TILE_N, ceil_div(p->cols, VLEN) * VLEN - panel);
    int64_t depth = p->depth_taps * ceil_div(p->channels, p->type == TYPE_S8 ? 2 : 1);
    const char *src = (const char *)at(ctx, p->src) + col * p->strides[0] * type_size(p->type);
    s32 *dst = (s32 *)at(ctx, p->dst) + panel * points * depth + col - panel;
    if (p->type == TYPE_F32)
        for (int64_t kd = 0; kd < p->depth_taps; kd++)
            transform_filters(p, ctx, (struct filters){col, kd, 0, p->channels},
                              (float *)dst + kd * p->channels * width, width, depth * width);
    else if (p->m == 2)
        pack_weights(2, p, src, dst, min64(VLEN, p->cols - col), width);
    else
        pack_weights(4, p, src, dst, min64(VLEN, p->cols - col), width);
}
