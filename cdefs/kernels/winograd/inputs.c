#include "kernels/winograd/inputs.h"
#include "kernels/winograd/integers.h"

/* The source under one tile. Bit i of a mask says that line or column i is inside the image. */
struct patch {
    uintptr_t corner, y_step, x_step;
    unsigned y_mask, x_mask;
};

INLINE unsigned inside_mask(int m, int64_t first, const struct window *w)
{
    unsigned mask = 0;
    UNROLLED_FOR (int i = 0; i < m + 2; i++)
        mask |= (unsigned)((uint64_t)(first + i * w->dilation) < (uint64_t)w->input) << i;
    return mask;
}

NOINLINE vs16 load_last_codes(enum data_type type, const void *codes, int64_t count)
{
    vu8 padded = vu8_load_upto(codes, count);
    return vs16_load_bytes(type, &padded);
}

/* Up to a vector of channels: f32, or bytes as s16 less their zero point. */
INLINE vf32 load_channels(enum data_type type, const void *src, int64_t count, uint16_t zero_point)
{
    if (type == TYPE_F32)
        return vf32_load_upto(src, count);
    vs16 codes = count < 2 * VLEN ? load_last_codes(type, src, count) : vs16_load_bytes(type, src);
    return (vf32)((vu16)codes - zero_point);
}

INLINE void transform_line(int m, enum data_type type, vf32 d[6])
{
    if (type == TYPE_F32)
        transform_inputs(m, d);
    else
        transform_integer_inputs(m, d);
}

INLINE void transform_patch(int m, enum data_type type, int whole, struct patch patch,
                            int64_t count, uint16_t zero_point, float *dst, int64_t point_stride)
{
    vf32 lines[6][6];
    UNROLLED_FOR (int y = 0; y < m + 2; y++, patch.corner += patch.y_step) {
        UNROLLED_FOR (int x = 0; x < m + 2; x++) {
            const void *src = (const void *)(patch.corner + (uintptr_t)x * patch.x_step);
            lines[y][x] = whole || (patch.y_mask >> y & patch.x_mask >> x & 1)
                              ? load_channels(type, src, count, zero_point)
                              : (vf32){0};
        }
        transform_line(m, type, lines[y]);
    }
    UNROLLED_FOR (int x = 0; x < m + 2; x++) {
        vf32 column[6];
        UNROLLED_FOR (int y = 0; y < m + 2; y++)
            column[y] = lines[y][x];
        transform_line(m, type, column);
        UNROLLED_FOR (int y = 0; y < m + 2; y++)
            vf32_store(dst + (y * (m + 2) + x) * point_stride, column[y]);
    }
}

INLINE void transform_integers_as(int m, const struct winograd_params *p, uint16_t zero_point,
                                  struct patch patch, float *dst)
{
    enum data_type type = byte_is_signed(p->src.type) ? TYPE_S8 : TYPE_U8;
    int64_t left = p->src.channels, stride = p->point_stride;
    for (; left >= 2 * VLEN; left -= 2 * VLEN, patch.corner += 2 * VLEN, dst += VLEN)
        if (type == TYPE_U8)
            transform_patch(m, TYPE_U8, 0, patch, 2 * VLEN, zero_point, dst, stride);
        else
            transform_patch(m, TYPE_S8, 0, patch, 2 * VLEN, zero_point, dst, stride);
    if (left > 0)
        transform_patch(m, type, 0, patch, left % (2 * VLEN), zero_point, dst, stride);
}

NOINLINE void transform_integers(const struct winograd_params *p, const struct context *ctx,
                                 struct patch patch, float *dst)
{
    uint16_t zero_point = (uint16_t)source_zero_point(&p->output, ctx, 0, 0);
    if (p->m == 2)
        transform_integers_as(2, p, zero_point, patch, dst);
    else
        transform_integers_as(4, p, zero_point, patch, dst);
}

INLINE void transform_rows_as(int m, const struct winograd_params *p, const struct context *ctx,
                              int64_t first, int64_t rows, float *dst)
{
    const struct image *src = &p->src;
    const struct window *w = src->windows;
    const int64_t channels = src->channels, point_stride = p->point_stride;
    for (int64_t row = first; row < first + rows; row++) {
        struct place place = place_of(m, p, row);
        struct point corner = {place.z * w[0].stride - w[0].before, place.y - w[1].before,
                               place.x - w[2].before};
        for (int64_t kd = 0; kd < w[0].kernel; kd++, corner.z += w[0].dilation) {
            struct patch patch = {
                (uintptr_t)at(ctx, src->at) + (uintptr_t)(place.n * src->strides[0]) +
                    point_offset(src, corner),
                (uintptr_t)w[1].dilation * (uintptr_t)src->strides[3],
                (uintptr_t)w[2].dilation * (uintptr_t)src->strides[4],
                (uint64_t)corner.z < (uint64_t)w[0].input ? inside_mask(m, corner.y, &w[1]) : 0,
                inside_mask(m, corner.x, &w[2]),
            };
            int64_t c = 0;
            if (type_is_integer(src->type)) {
                transform_integers(p, ctx, patch, dst);
                c = channels;
            }
            if ((patch.y_mask & patch.x_mask) == (1u << (m + 2)) - 1)
                for (; c + VLEN <= channels; c += VLEN, patch.corner += sizeof(vf32))
                    transform_patch(m, TYPE_F32, 1, patch, VLEN, 0, dst + c, point_stride);
            for (; c + VLEN <= channels; c += VLEN, patch.corner += sizeof(vf32))
                transform_patch(m, TYPE_F32, 0, patch, VLEN, 0, dst + c, point_stride);
            if (c < channels)
                transform_patch(m, TYPE_F32, 0, patch, (channels - c) % VLEN, 0, dst + c,
                                point_stride);
            dst += padded_depth(p);
        }
        dst += p->row_stride - w[0].kernel * padded_depth(p);
    }
}

void transform_rows(const struct winograd_params *p, const struct context *ctx, int64_t first,
                    int64_t rows, float *dst)
{
    if (p->m == 2)
        transform_rows_as(2, p, ctx, first, rows, dst);
    else
        transform_rows_as(4, p, ctx, first, rows, dst);
}
