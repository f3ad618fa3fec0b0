/* Copies in which the two sides are contiguous along different axes. */
#include "kernels/copy/transpose.h"
#include "kernels/copy/convert.h"
#include "kernels/copy/items.h"

/* Reads one segment from each of as many rows as a vector has elements, and writes a whole vector
 * to each of as many rows as a segment has. Segments are loaded straight into place, so no shuffle
 * has to move data between them. */
INLINE void transpose_block(int64_t size, struct tile t, int64_t i, int64_t j, int64_t bytes)
{
    const int n = 16 / (int)size;
    vu8 x[16], y[16];
    UNROLLED_FOR (int k = 0; k < n; k++) {
        const char *segments[SEGMENTS];
        UNROLLED_FOR (int s = 0; s < SEGMENTS; s++)
            segments[s] = t.from[i + s * n + k] + j * size;
        x[k] = vu8_load_segments(segments);
    }
    /* Neighbouring rows are interleaved first, and the units double in size each round. That keeps
     * the early rounds among a few registers. */
    UNROLLED_FOR (int round = 0; round < 4; round++) {
        int half = 1 << round;
        if (half >= n)
            break;
        UNROLLED_FOR (int k = 0; k < n / 2; k++) {
            int group = k / half * 2 * half, a = group + k % half;
            y[group + k % half * 2] = vu8_zip(x[a], x[a + half], (int)size * half, 0);
            y[group + k % half * 2 + 1] = vu8_zip(x[a], x[a + half], (int)size * half, 1);
        }
        UNROLLED_FOR (int k = 0; k < n; k++)
            x[k] = y[k];
    }
    UNROLLED_FOR (int k = 0; k < n; k++)
        vu8_store_upto(t.to[j + k] + i * size, x[k], bytes);
}

/* The same for a square of words. Where a vector is a cache line, each line is read only once. */
INLINE void transpose_square(struct tile t, int64_t i, int64_t j)
{
    vf32 square[VLEN];
    UNROLLED_FOR (int k = 0; k < VLEN; k++)
        square[k] = vf32_load((const f32 *)t.from[i + k] + j);
    vf32_transpose(square);
    UNROLLED_FOR (int k = 0; k < VLEN; k++)
        vf32_store((f32 *)t.to[j + k] + i, square[k]);
}

/* The last block on each axis moves back to overlap its neighbour. */
INLINE void transpose_tile_as(int64_t size, struct tile t, int follows_dst)
{
    int64_t n = 16 / size, lanes = VBYTES / size;
    if (t.writes < lanes) {
        for (int64_t j = 0; j < t.reads; j += n)
            transpose_block(size, t, 0, min64(j, t.reads - n), t.writes * size);
    } else if (size == 4 && VBYTES == 64 && t.reads >= VLEN) {
        for (int64_t j = 0; j < t.reads; j += VLEN)
            for (int64_t i = 0; i < t.writes; i += VLEN)
                transpose_square(t, min64(i, t.writes - VLEN), min64(j, t.reads - VLEN));
    } else if (follows_dst) {
        for (int64_t j = 0; j < t.reads; j += n)
            for (int64_t i = 0; i < t.writes; i += lanes)
                transpose_block(size, t, min64(i, t.writes - lanes), min64(j, t.reads - n), VBYTES);
    } else {
        for (int64_t i = 0; i < t.writes; i += lanes)
            for (int64_t j = 0; j < t.reads; j += n)
                transpose_block(size, t, min64(i, t.writes - lanes), min64(j, t.reads - n), VBYTES);
    }
}

void transpose_tile(int64_t size, struct tile t, int follows_dst)
{
#define TILE(size) transpose_tile_as(size, t, follows_dst)
    FOR_SIZE(size, TILE);
}

/* The addresses of `count` rows, from row-major index `first` on. */
static void list_rows(char **rows, char *base, const struct copy_axes *axes, const int64_t *strides,
                      int64_t first, int64_t count)
{
    int last = axes->rank - 1;
    int64_t step = strides[last];
    while (count > 0) {
        int64_t index = first, inner = take_digit(&index, axes->dims[last]);
        int64_t run = min64(count, axes->dims[last] - inner);
        char *row = base + strided_offset(index, last, axes->dims, strides) + inner * step;
        for (int64_t i = 0; i < run; i++)
            rows[i] = row + i * step;
        rows += run, first += run, count -= run;
    }
}

static void list_buffer(char **rows, char *buffer, int64_t count, int64_t bytes)
{
    int64_t pitch = ceil_div(bytes, 32) * 32;
    for (int64_t i = 0; i < count; i++)
        rows[i] = buffer + i * pitch;
}

KERNEL(transpose, transpose_params)
{
    _Alignas(64) char buffer[COPY_BUFFER];
    char *from[COPY_ROWS], *to[COPY_ROWS], *buffered[COPY_ROWS];
    const struct conversion *c = &p->conversion;
    int64_t src_size = type_size(c->src_type), dst_size = type_size(c->dst_type);
    int64_t size = min64(src_size, dst_size), i, j;
    struct tile t = {from, to, 0, 0};
    t.writes = take_piece(&item, &p->write, &i);
    t.reads = take_piece(&item, &p->read, &j);
    list_rows(from, src_at(ctx, p->src, &p->outer, item) + j * src_size, &p->writes,
              p->writes.src_strides, i, t.writes);
    list_rows(to, dst_at(ctx, p->dst, &p->outer, item) + i * dst_size, &p->reads,
              p->reads.dst_strides, j, t.reads);
    char **sources = from;
    if (converts_first(c)) {
        list_buffer(buffered, buffer, t.writes, t.reads * size);
        move_rows(c, ctx, from, buffered, t.writes, t.reads);
        t.from = sources = buffered;
    } else if (p->is_buffered) {
        list_buffer(buffered, buffer, t.reads, t.writes * size);
        t.to = buffered;
    }
    for (int64_t spare = t.writes; spare < VBYTES; spare++)
        sources[spare] = sources[0];
    transpose_tile(size, t, p->follows_dst);
    if (t.to == buffered)
        move_rows(c, ctx, buffered, to, t.reads, t.writes);
}
