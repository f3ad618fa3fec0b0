/* Nearest resampling that only moves bytes, so it is exact for every type. */
#include "kernels/spatial/resampling.h"

INLINE void pick(int64_t bytes, const char *from, int64_t step, const int32_t *indices,
                 int64_t count, char *to)
{
    for (int64_t x = 0; x < count; x++)
        memcpy(to + x * bytes, from + indices[x] * step, (size_t)bytes);
}

/* Each element is two moves of `size`, which may overlap. */
INLINE void pick_in_two(int64_t size, int64_t bytes, const char *from, int64_t step,
                        const int32_t *indices, int64_t count, char *to)
{
    for (int64_t x = 0; x < count; x++, to += bytes) {
        const char *element = from + indices[x] * step;
        memcpy(to, element, (size_t)size);
        memcpy(to + bytes - size, element + bytes - size, (size_t)size);
    }
}

NOINLINE void pick_row(int64_t bytes, const char *from, int64_t step, const int32_t *indices,
                       int64_t count, char *to)
{
    switch (bytes) {
    case 1: pick(1, from, step, indices, count, to); break;
    case 2: pick(2, from, step, indices, count, to); break;
    case 3: pick_in_two(2, 3, from, step, indices, count, to); break;
    case 4: pick(4, from, step, indices, count, to); break;
    case 5 ... 7: pick_in_two(4, bytes, from, step, indices, count, to); break;
    case 8: pick(8, from, step, indices, count, to); break;
    case 9 ... 16: pick_in_two(8, bytes, from, step, indices, count, to); break;
    case 17 ... 32: pick_in_two(16, bytes, from, step, indices, count, to); break;
    default: pick(bytes, from, step, indices, count, to);
    }
}

KERNEL(resampling_copy, resampling_copy_params)
{
    const int64_t *dims = p->dims, *from = p->from_strides, *to = p->to_strides;
    const int32_t *first[] = {at(ctx, p->first[0]), at(ctx, p->first[1]), at(ctx, p->first[2])};
    int64_t col = take_digit(&item, ceil_div(dims[4], p->block_cols)) * p->block_cols;
    int64_t cols = min64(p->block_cols, dims[4] - col), row = item * p->block_rows;
    int64_t rows = min64(p->block_rows, dims[0] * dims[1] * dims[2] * dims[3] - row);
    int64_t y = take_digit(&row, dims[3]), z = take_digit(&row, dims[2]);
    int64_t c = take_digit(&row, dims[1]), n = row;
    const char *last_source = NULL, *last_result = NULL;
    for (; rows > 0; rows--) {
        const char *source = (const char *)at(ctx, p->from) + n * from[0] + c * from[1] +
                             first[0][z] * from[2] + first[1][y] * from[3];
        char *result =
            (char *)at(ctx, p->to) + n * to[0] + c * to[1] + z * to[2] + y * to[3] + col * to[4];
        if (source == last_source)
            memcpy(result, last_result, (size_t)(cols * p->element_bytes));
        else
            pick_row(p->element_bytes, source, from[4], first[2] + col, cols, result);
        last_source = source, last_result = result;
        if (++y == dims[3] && (y = 0, ++z == dims[2]) && (z = 0, ++c == dims[1]))
            c = 0, n++;
    }
}
