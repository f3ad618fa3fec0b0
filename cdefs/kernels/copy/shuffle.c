/* A shuffle of the innermost axis: many small transposes. A last vector overlaps the one before. */
#include "include/shuffle.h"
#include "kernels/copy/items.h"

#define FOR_OVERLAPPING(i, length)                                                                 \
    for (int64_t i##_next = 0, i; i = min64(i##_next, (length) - VLEN), i##_next < (length);       \
         i##_next += VLEN)

enum { FEW = 4 };

/* Between `few` planes of `length` words, and the same words interleaved. */
INLINE void mix_planes(int interleaves, int few, int64_t length, const f32 *src, f32 *dst,
                       int64_t count)
{
    vs32 vectors[FEW], lanes[FEW];
    UNROLLED_FOR (int j = 0; j < few; j++) {
        vs32 word = interleaves ? vs32_iota() + j * VLEN : vs32_iota() * few + j;
        vectors[j] = interleaves ? word % few : word / VLEN;
        lanes[j] = interleaves ? word / few : word % VLEN;
    }
    for (; count > 0; count--, src += few * length, dst += few * length)
        FOR_OVERLAPPING (i, length) {
            vf32 in[FEW];
            UNROLLED_FOR (int k = 0; k < few; k++)
                in[k] = vf32_load(src + (interleaves ? k * length + i : i * few + k * VLEN));
            UNROLLED_FOR (int j = 0; j < few; j++) {
                vf32 out = vf32_permute(in[0], lanes[j]);
                UNROLLED_FOR (int k = 1; k < few; k++)
                    out = vf32_select(vectors[j] == k, vf32_permute(in[k], lanes[j]), out);
                vf32_store(dst + (interleaves ? i * few + j * VLEN : j * length + i), out);
            }
        }
}

INLINE void mix_few(int interleaves, int64_t few, int64_t length, const f32 *src, f32 *dst,
                    int64_t count)
{
    switch (few) {
    case 2: mix_planes(interleaves, 2, length, src, dst, count); break;
    case 3: mix_planes(interleaves, 3, length, src, dst, count); break;
    default: mix_planes(interleaves, FEW, length, src, dst, count);
    }
}

INLINE void transpose_squares(int64_t rows, int64_t cols, const f32 *src, f32 *dst, int64_t count)
{
    for (; count > 0; count--, src += rows * cols, dst += rows * cols)
        FOR_OVERLAPPING (row, rows)
            FOR_OVERLAPPING (col, cols) {
                vf32 square[VLEN];
                UNROLLED_FOR (int i = 0; i < VLEN; i++)
                    square[i] = vf32_load(src + (row + i) * cols + col);
                vf32_transpose(square);
                UNROLLED_FOR (int i = 0; i < VLEN; i++)
                    vf32_store(dst + (col + i) * rows + row, square[i]);
            }
}

/* Interleaves 2 or 4 runs of at least 16 `bytes`. Each segment works on a matrix of its own. */
INLINE void zip_runs(int size, int groups, int64_t bytes, const char *src, char *dst, int64_t count)
{
    for (int64_t m = 0; m < count; m += SEGMENTS)
        for (int64_t next = 0; next < bytes; next += 16) {
            int64_t i = min64(next, bytes - 16), starts[SEGMENTS];
            char *segments[SEGMENTS];
            vu8 x[FEW], y[FEW];
            UNROLLED_FOR (int s = 0; s < SEGMENTS; s++)
                starts[s] = min64(m + s, count - 1) * groups * bytes;
            UNROLLED_FOR (int g = 0; g < groups; g++) {
                UNROLLED_FOR (int s = 0; s < SEGMENTS; s++)
                    segments[s] = (char *)src + starts[s] + g * bytes + i;
                x[g] = vu8_load_segments((const char **)segments);
            }
            UNROLLED_FOR (int round = 0; round < groups / 2; round++) {
                UNROLLED_FOR (int g = 0; g < groups; g++)
                    y[g] = vu8_zip(x[g / 2], x[g / 2 + groups / 2], size, g % 2);
                UNROLLED_FOR (int g = 0; g < groups; g++)
                    x[g] = y[g];
            }
            UNROLLED_FOR (int g = 0; g < groups; g++) {
                UNROLLED_FOR (int s = 0; s < SEGMENTS; s++)
                    segments[s] = dst + starts[s] + i * groups + 16 * g;
                vu8_store_segments(segments, x[g]);
            }
        }
}

/* The inner loop takes the longer side. */
INLINE void move_elements(int64_t size, int64_t rows, int64_t cols, const char *src, char *dst,
                          int64_t count)
{
    int64_t outer = min64(rows, cols), inner = max64(rows, cols), bytes = rows * cols * size;
    int64_t src_step = rows < cols ? size : cols * size,
            src_jump = rows < cols ? cols * size : size;
    int64_t dst_step = rows < cols ? rows * size : size,
            dst_jump = rows < cols ? size : rows * size;
    for (; count > 0; count--, src += bytes, dst += bytes)
        for (int64_t i = 0; i < outer; i++)
            for (int64_t j = 0; j < inner; j++)
                memcpy(dst + i * dst_jump + j * dst_step, src + i * src_jump + j * src_step,
                       (size_t)size);
}

INLINE void move_as(int size, int64_t groups, int64_t run, const char *src, char *dst,
                    int64_t count)
{
    if (groups == 2 && run * size >= 16)
        zip_runs(size, 2, run * size, src, dst, count);
    else if (groups == 4 && run * size >= 16)
        zip_runs(size, 4, run * size, src, dst, count);
    else
        move_elements(size, groups, run, src, dst, count);
}

KERNEL(shuffle, shuffle_params)
{
    int64_t groups = p->groups, run = p->run, size = p->element_bytes;
    int64_t first = item * p->block, count = min64(p->block, p->count - first);
    const void *src = (const char *)at(ctx, p->src) + first * groups * run * size;
    void *dst = (char *)at(ctx, p->dst) + first * groups * run * size;
#define MOVE(size) move_as(size, groups, run, src, dst, count)
    if (size == 4 && groups >= VLEN && run >= VLEN)
        transpose_squares(groups, run, src, dst, count);
    else if (size == 4 && groups <= FEW && run >= VLEN)
        mix_few(1, groups, run, src, dst, count);
    else if (size == 4 && run <= FEW && groups >= VLEN)
        mix_few(0, run, groups, src, dst, count);
    else
        FOR_SIZE(size, MOVE)
}
