/* Copies in which both sides walk the same innermost axis. */
#include "kernels/copy/convert.h"
#include "kernels/copy/items.h"

INLINE vs32 reversed(int64_t size, vs32 x)
{
    vu32 y = (vu32)vf32_permute((vf32)x, (VLEN - 1 - vs32_iota()) ^ (size == 8));
    y = size <= 2 ? y << 16 | y >> 16 : y;
    return size == 1 ? (vs32)((vu16)y << 8 | (vu16)y >> 8) : (vs32)y;
}

INLINE void copy_strided_as(int64_t size, const char *from, int64_t from_step, char *to,
                            int64_t to_step, int64_t n)
{
    int64_t i = 0, lanes = VBYTES / size;
    if (to_step == size && from_step == -size) {
        for (; i + lanes <= n; i += lanes)
            vs32_store(to + i * size, reversed(size, vs32_load(from - (i + lanes - 1) * size)));
    } else if (to_step == size && from_step == 0) {
        int64_t word;
        UNROLLED_FOR (int64_t byte = 0; byte < 8; byte += size)
            memcpy((char *)&word + byte, from, (size_t)size);
        for (; i + lanes <= n; i += lanes)
            vs32_store(to + i * size, (vs32)((vs64){0} + word));
    }
    for (; i + 4 <= n; i += 4)
        UNROLLED_FOR (int64_t j = i; j < i + 4; j++)
            memcpy(to + j * to_step, from + j * from_step, (size_t)size);
    for (; i < n; i++)
        memcpy(to + i * to_step, from + i * from_step, (size_t)size);
}

NOINLINE void copy_strided(int64_t size, char *const *from, int64_t from_step, char *const *to,
                           int64_t to_step, int64_t rows, int64_t n)
{
#define STRIDED(size)                                                                              \
    for (int64_t i = 0; i < rows; i++)                                                             \
    copy_strided_as(size, from[i], from_step, to[i], to_step, n)
    FOR_SIZE(size, STRIDED);
}

/* Gathers, converts and scatters. A tile with gaps in its rows takes at most half of the buffer. */
NOINLINE void convert_strided(const struct copy_params *p, const struct context *ctx,
                              char *const *from, char *const *to, int64_t rows, int64_t n)
{
    _Alignas(vf32) char buffer[2][COPY_BUFFER / 2];
    char *gathered[COPY_ROWS], *converted[COPY_ROWS];
    int64_t src_size = type_size(p->conversion.src_type);
    int64_t dst_size = type_size(p->conversion.dst_type);
    int gathers = p->src_strides[2] != src_size, scatters = p->dst_strides[2] != dst_size;
    for (int64_t i = 0; i < rows; i++) {
        gathered[i] = buffer[0] + i * n * src_size;
        converted[i] = buffer[1] + i * n * dst_size;
    }
    if (gathers)
        copy_strided(src_size, from, p->src_strides[2], gathered, src_size, rows, n);
    if (gathers && scatters)
        move_rows(&p->conversion, ctx, gathered, converted, 1, rows * n);
    else
        move_rows(&p->conversion, ctx, gathers ? gathered : from, scatters ? converted : to, rows,
                  n);
    if (scatters)
        copy_strided(dst_size, converted, dst_size, to, p->dst_strides[2], rows, n);
}

KERNEL(copy, copy_params)
{
    char *from[COPY_ROWS], *to[COPY_ROWS];
    const int64_t *src_steps = p->src_strides, *dst_steps = p->dst_strides;
    int64_t x, y, z, rows = 0;
    int64_t n = take_piece(&item, &p->run, &x), fast = take_piece(&item, &p->fast, &y);
    int64_t slow = take_piece(&item, &p->slow, &z);
    char *src = src_at(ctx, p->src, &p->outer, item) + x * src_steps[2];
    char *dst = dst_at(ctx, p->dst, &p->outer, item) + x * dst_steps[2];
    int64_t src_step = src_steps[1], dst_step = dst_steps[1];
    for (int64_t j = z; j < z + slow; j++) {
        char *src_row = src + j * src_steps[0], *dst_row = dst + j * dst_steps[0];
        for (int64_t i = y; i < y + fast; i++, rows++) {
            from[rows] = src_row + i * src_step;
            to[rows] = dst_row + i * dst_step;
        }
    }
    const struct conversion *c = &p->conversion;
    if (src_steps[2] == type_size(c->src_type) && dst_steps[2] == type_size(c->dst_type))
        move_rows(c, ctx, from, to, rows, n);
    else if (converts(c))
        convert_strided(p, ctx, from, to, rows, n);
    else
        copy_strided(type_size(c->src_type), from, src_steps[2], to, dst_steps[2], rows, n);
}

KERNEL(zero, zero_params)
{
    int64_t first = item * p->block;
    memset((char *)at(ctx, p->dst) + first, 0, (size_t)min64(p->block, p->bytes - first));
}
