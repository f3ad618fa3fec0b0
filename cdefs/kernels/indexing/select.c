#include "include/indexing.h"
#include "integers.h"
#include "kernels/copy/items.h"
#include "kernels/rowwise/cursor.h"

/* A mask of the lanes, of `size` bytes each, whose condition is false. */
INLINE vu8 false_lanes(int64_t size, const u8 *condition)
{
    typedef uint8_t few_bytes __attribute__((vector_size(VLEN / 2), aligned(1)));
    switch (size) {
    case 1: return (vu8)((vu8)vs32_load(condition) == 0);
    case 2: return (vu8)(vs16_load_bytes(TYPE_U8, condition) == 0);
    case 4: return (vu8)(vs32_load_u8(condition) == 0);
    default: return (vu8)(__builtin_convertvector(*(const few_bytes *)condition, vs64) == 0);
    }
}

INLINE vu8 repeated(int64_t size, const char *element)
{
    int64_t bits = 0;
    memcpy(&bits, element, (size_t)size);
    return lanes_splat(size, bits);
}

INLINE void select_rows(int64_t size, const struct row_walk *w, const struct context *ctx,
                        int64_t item)
{
    int64_t lanes = VBYTES / size, condition_step = w->operands[1].col_stride;
    int64_t x_step = w->operands[2].col_stride * size, y_step = w->operands[3].col_stride * size;
    FOR_ROWS (c, w, ctx, item, 4) {
        const u8 *condition = (const u8 *)c.at[1];
        const char *x = c.at[2], *y = c.at[3];
        vu8 same_x = repeated(size, x), same_y = repeated(size, y);
        vu8 same_mask = lanes_splat(1, *condition ? 0 : -1);
        int64_t i = 0;
        for (; i + lanes <= c.cols; i += lanes) {
            vu8 mask = condition_step ? false_lanes(size, condition + i) : same_mask;
            vu8 yes = x_step ? (vu8)vs32_load(x + i * size) : same_x;
            vu8 no = y_step ? (vu8)vs32_load(y + i * size) : same_y;
            vs32_store(c.at[0] + i * size, (vs32)lanes_select(mask, no, yes));
        }
        for (; i < c.cols; i++) {
            const char *choices[2] = {y + i * y_step, x + i * x_step};
            memmove(c.at[0] + i * size, choices[condition[i * condition_step] != 0], (size_t)size);
        }
    }
}

/* The condition is bytes. Each input is contiguous or constant along a contiguous row of dst. */
KERNEL(select, select_params)
{
#define SELECT(size) select_rows(size, &p->walk, ctx, item)
    FOR_SIZE(type_size(p->walk.operands[0].type), SELECT)
}
