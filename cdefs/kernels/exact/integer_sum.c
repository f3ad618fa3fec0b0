/* The saturating sum of a few tensors of s32, s8 or u8, with no wider copy of any. Each source is
 * contiguous along a row of dst. */
#include "include/binary.h"
#include "integers.h"
#include "kernels/exact/sums.h"
#include "kernels/rowwise/cursor.h"

INLINE vu8 sum_words(const char *const *from, int count, int64_t i, int64_t bytes)
{
    vu32 whole = {0};
    vs32 upper = {0};
    for (int k = 0; k < count; k++) {
        vs32 x = (vs32)vu8_load_upto(from[k] + i, bytes);
        whole += (vu32)x, upper += x >> 16;
    }
    return (vu8)saturated_sum(whole, upper);
}

/* The even and the odd bytes are summed apart, in 16 bits. s8 is summed as u8, plus 128. */
INLINE vu8 sum_bytes(enum data_type type, const char *const *from, int count, int64_t i,
                     int64_t bytes)
{
    u8 flip = (u8)type_lowest(type);
    vs16 sums[2] = {{0}};
    for (int k = 0; k < count; k++) {
        vu16 x = (vu16)(vu8_load_upto(from[k] + i, bytes) ^ flip);
        sums[0] += (vs16)(x & 0xff), sums[1] += (vs16)(x >> 8);
    }
    UNROLLED_FOR (int half = 0; half < 2; half++) {
        vs16 x = sums[half] - (int16_t)(flip * (count - 1));
        sums[half] = ((x & ~(x >> 15)) | (255 - x) >> 15) & 0xff;
    }
    return (vu8)((vu16)sums[0] | (vu16)sums[1] << 8) ^ flip;
}

INLINE void sum_rows(enum data_type type, const struct sum_params *p, const struct context *ctx,
                     int64_t item)
{
    const char *from[FEW_INTEGERS];
    int count = p->count;
    FOR_ROWS (c, &p->walk, ctx, item, 1) {
        for (int k = 0; k < count; k++) {
            const struct operand *o = &p->sources[k];
            int64_t row = strided_offset(c.row, p->walk.row_rank, p->walk.row_dims, o->row_strides);
            from[k] = (const char *)at(ctx, o->at) + (row + c.col) * type_size(type);
        }
#define ADD(bytes)                                                                                 \
    vu8_store_upto(c.at[0] + i,                                                                    \
                   type == TYPE_S32 ? sum_words(from, count, i, bytes)                             \
                                    : sum_bytes(type, from, count, i, bytes),                      \
                   bytes)
        int64_t i = 0, end = c.cols * type_size(type);
        for (; i + VBYTES <= end; i += VBYTES)
            ADD(VBYTES);
        if (i < end)
            ADD(end - i);
    }
}

KERNEL(sum_integers, sum_params)
{
#define SUM(type) sum_rows(type, p, ctx, item)
    SWITCH_TYPE(p->walk.operands[0].type, BYTE_CASES(SUM) TYPE_CASE(TYPE_S32, SUM))
}
