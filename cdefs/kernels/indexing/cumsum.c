/* f32 is summed in double precision, in order, so every path gives the same bits. s64 wraps. */
#include "doubles.h"
#include "include/indexing.h"
#include "kernels/rowwise/rows.h"

INLINE void finish_row(const f32 *x, f32 *y, int64_t first, int64_t length, double sum)
{
    for (int64_t i = first; i < length; i++)
        y[i] = (float)(sum += x[i]);
}

/* VLEN rows at once, transposed so that each has a lane. */
static void sum_band(const f32 *x, f32 *y, int64_t length)
{
    struct doubles sum = {0};
    int64_t i = 0;
    for (; i + VLEN <= length; i += VLEN) {
        vf32 tile[VLEN];
        /* Short rows are too many streams for the processor to follow, so this fetches the next
         * band. */
        UNROLLED_FOR (int line = 0; line < VLEN * VLEN; line += 16) {
            __builtin_prefetch(x + (length + i) * VLEN + line);
            __builtin_prefetch(y + (length + i) * VLEN + line);
        }
        UNROLLED_FOR (int r = 0; r < VLEN; r++)
            tile[r] = vf32_load(x + r * length + i);
        vf32_transpose(tile);
        UNROLLED_FOR (int k = 0; k < VLEN; k++)
            tile[k] = vf32_from_doubles(sum = doubles_add(sum, tile[k]));
        vf32_transpose(tile);
        UNROLLED_FOR (int r = 0; r < VLEN; r++)
            vf32_store(y + r * length + i, tile[r]);
    }
    for (int r = 0; r < VLEN && i < length; r++)
        finish_row(x + r * length, y + r * length, i, length, doubles_lane(sum, r));
}

/* Neighbouring columns, whose additions do not wait for each other. */
INLINE void sum_few(int few, const f32 *x, f32 *y, int64_t rows, int64_t stride, double *carried)
{
    double sums[3];
    memcpy(sums, carried, (size_t)few * sizeof *sums);
    for (; rows > 0; rows--, x += stride, y += stride)
        UNROLLED_FOR (int c = 0; c < few; c++)
            y[c] = (float)(sums[c] += x[c]);
    memcpy(carried, sums, (size_t)few * sizeof *sums);
}

static void sum_float_columns(const f32 *x, f32 *y, int64_t length, int64_t stride, int64_t cols)
{
    struct doubles sums[SCAN_COLUMNS / VLEN];
    if (cols < VLEN) { /* a vector's partial stores would cost more than they save */
        double carried[VLEN] = {0};
        for (int64_t k = 0; k < length; k += SCAN_COLUMNS) {
            int64_t c = 0, start = k * stride, rows = min64(SCAN_COLUMNS, length - k);
#define SUM_FEW(few) sum_few(few, x + start + c, y + start + c, rows, stride, carried + c), c += few
            while (cols - c >= 3)
                SUM_FEW(3);
            if (cols - c == 2)
                SUM_FEW(2);
            else if (cols - c == 1)
                SUM_FEW(1);
        }
        return;
    }
    memset(sums, 0, (size_t)ceil_div(cols, VLEN) * sizeof *sums);
    for (int64_t k = 0; k < length; k++, x += stride, y += stride)
        FOR_VECTORS(0, cols, {
            struct doubles *sum = &sums[(uint64_t)i / VLEN];
            *sum = doubles_add(*sum, vf32_load_upto(x + i, n));
            vf32_store_upto(y + i, vf32_from_doubles(*sum), n);
        });
}

static void sum_integers(const s64 *x, s64 *y, int64_t length, int64_t stride, int64_t cols)
{
    if (cols == 1) {
        uint64_t sum = 0;
        for (int64_t k = 0; k < length; k++)
            y[k * stride] = (int64_t)(sum += (uint64_t)x[k * stride]);
        return;
    }
    memmove(y, x, (size_t)cols * sizeof(s64));
    for (int64_t k = 1; k < length; k++)
        for (int64_t i = 0; i < cols; i += VLEN / 2) {
            int64_t place = k * stride + i, bytes = (cols - i) * 8;
            vu64 sum = (vu64)vu8_load_upto(y + place - stride, bytes) +
                       (vu64)vu8_load_upto(x + place, bytes);
            vu8_store_upto(y + place, (vu8)sum, bytes);
        }
}

KERNEL(cumsum, scan_params)
{
    struct patch b = take_patch(&p->grid, &item);
    int64_t length = p->length, stride = p->grid.cols;
    void *src = at(ctx, p->src), *dst = at(ctx, p->dst);
    for (int64_t r = b.row, end = r + b.rows; r < end; r++) {
        int64_t first = r * length * stride + b.col;
        if (p->type == TYPE_S64) {
            sum_integers((s64 *)src + first, (s64 *)dst + first, length, stride, b.cols);
        } else if (p->type != TYPE_F32) {
            unknown_type();
        } else if (stride > 1) {
            sum_float_columns((f32 *)src + first, (f32 *)dst + first, length, stride, b.cols);
        } else if (r + VLEN <= end && length >= VLEN) {
            sum_band((f32 *)src + first, (f32 *)dst + first, length);
            r += VLEN - 1;
        } else {
            finish_row((f32 *)src + first, (f32 *)dst + first, 0, length, 0);
        }
    }
}
