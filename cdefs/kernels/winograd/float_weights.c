/* Transforms f32 weights in any plain layout. Training does this on every step. */
#include "kernels/winograd/transforms.h"
#include "kernels/winograd/weights.h"

/* Turns `count` floats from each of `cols` places into `count` vectors, `step` apart. It fetches
 * what lies `ahead`, since these are too many streams for the processor to follow. */
static void load_across(const f32 *src, int64_t stride, int64_t cols, int64_t count, vf32 *dst,
                        int64_t step, int64_t ahead)
{
    vf32 square[VLEN];
    if (cols == VLEN && count == VLEN) {
        UNROLLED_FOR (int c = 0; c < VLEN; c++) {
            square[c] = vf32_load(src + c * stride);
            __builtin_prefetch((const void *)((uintptr_t)(src + c * stride) + (uintptr_t)ahead), 0,
                               2);
        }
    } else {
        UNROLLED_FOR (int c = 0; c < VLEN; c++)
            square[c] = c < cols ? vf32_load_first(src + c * stride, (int)count) : (vf32){0};
    }
    vf32_transpose(square);
    UNROLLED_FOR (int i = 0; i < VLEN; i++)
        if (i < count)
            dst[i * step] = square[i];
}

/* The taps of up to VLEN channels, as vectors across the columns. Returns whether each channel's
 * nine are in reverse order. */
static int load_taps(const int64_t *strides, const f32 *src, int64_t cols, int64_t channels,
                     vf32 taps[VLEN][9])
{
    int64_t offsets[9];
    UNROLLED_FOR (int i = 0; i < 9; i++)
        offsets[i] = i / 3 * strides[3] + i % 3 * strides[4];
    if (strides[0] == 1) {
        for (int64_t k = 0; k < channels; k++, src += strides[1])
            UNROLLED_FOR (int i = 0; i < 9; i++) {
                taps[k][i] = vf32_load_upto(src + offsets[i], cols);
                __builtin_prefetch((const void *)((uintptr_t)(src + offsets[i]) + 64), 0, 2);
            }
    } else if (strides[1] == 1) {
        for (int i = 0; i < 9; i++)
            load_across(src + offsets[i], strides[0], cols, channels, &taps[0][i], 9, 64);
    } else if (strides[3] == 3 * strides[4] && (strides[4] == 1 || strides[4] == -1)) {
        /* A filter is one run, and the next channel's may continue it. */
        int64_t runs = strides[1] == 9 ? 1 : channels, length = 9 * channels / runs;
        src += min64(offsets[8], 0);
        for (int64_t k = 0; k < runs; k++)
            for (int64_t i = 0; i < length; i += VLEN)
                load_across(src + k * strides[1] + i, strides[0], cols, min64(VLEN, length - i),
                            (vf32 *)taps + 9 * k + i, 1, 4 * 9 * VLEN);
        return strides[4] < 0;
    } else {
        memset(taps, 0, (size_t)channels * sizeof *taps);
        for (int64_t k = 0; k < channels; k++)
            for (int64_t c = 0; c < cols; c++)
                for (int i = 0; i < 9; i++)
                    taps[k][i][c] = src[c * strides[0] + k * strides[1] + offsets[i]];
    }
    return 0;
}

INLINE void transform_filter(int m, const vf32 *taps, int64_t step, float *dst,
                             int64_t point_stride)
{
    vf32 columns[3][6];
    UNROLLED_FOR (int x = 0; x < 3; x++) {
        UNROLLED_FOR (int y = 0; y < 3; y++)
            columns[x][y] = taps[(3 * y + x) * step];
        transform_taps(m, columns[x]);
    }
    UNROLLED_FOR (int y = 0; y < m + 2; y++) {
        vf32 line[6] = {columns[0][y], columns[1][y], columns[2][y]};
        transform_taps(m, line);
        UNROLLED_FOR (int x = 0; x < m + 2; x++, dst += point_stride)
            vf32_store(dst, line[x]);
    }
}

void transform_filters(const struct winograd_weights_params *p, const struct context *ctx,
                       struct filters f, float *dst, int64_t channel_stride, int64_t point_stride)
{
    const int64_t *strides = p->strides;
    const f32 *src = (const f32 *)at(ctx, p->src) + f.col * strides[0] + f.depth_tap * strides[2];
    vf32 taps[VLEN][9];
    for (int64_t done = 0; done < f.channels; done += VLEN) {
        int64_t count = min64(VLEN, f.channels - done);
        int is_reversed = load_taps(strides, src + (f.channel + done) * strides[1],
                                    min64(VLEN, p->cols - f.col), count, taps);
        for (int64_t k = 0; k < count; k++, dst += channel_stride)
            if (p->m == 2)
                transform_filter(2, &taps[k][8 * is_reversed], is_reversed ? -1 : 1, dst,
                                 point_stride);
            else
                transform_filter(4, &taps[k][8 * is_reversed], is_reversed ? -1 : 1, dst,
                                 point_stride);
    }
}
