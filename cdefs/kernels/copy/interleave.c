/* Transposes with one side too short for a register tile, such as the three channels of an image.
 */
#include "kernels/copy/convert.h"
#include "kernels/copy/items.h"

/* `bytes` of each plane, which is at least a vector. */
INLINE void interleave_as(int planes, int src_is_interleaved, const char *shuffles,
                          char *interleaved, char *const *plane, int64_t bytes)
{
    for (int64_t next = 0; next < bytes; next += VBYTES) {
        int64_t x = min64(next, bytes - VBYTES);
        char *segments[SEGMENTS];
        vu8 in[MAX_PLANES];
#define LIST_SEGMENTS(piece)                                                                       \
    UNROLLED_FOR (int s = 0; s < SEGMENTS; s++)                                                    \
    segments[s] = interleaved + (x + 16 * s) * planes + 16 * piece
#define UNROLL_FEW _Pragma("GCC unroll 4")
        UNROLL_FEW for (int j = 0; j < planes; j++)
        {
            LIST_SEGMENTS(j);
            in[j] = src_is_interleaved ? vu8_load_segments((const char **)segments)
                                       : (vu8)vs32_load(plane[j] + x);
        }
        UNROLL_FEW for (int i = 0; i < planes; i++)
        {
            vu8 out = {0};
            UNROLL_FEW for (int j = 0; j < planes; j++) out |=
                vu8_shuffle(in[j], shuffles + 16 * (i * planes + j));
            LIST_SEGMENTS(i);
            if (src_is_interleaved)
                vs32_store(plane[i] + x, (vs32)out);
            else
                vu8_store_segments(segments, out);
        }
    }
}

NOINLINE void interleave(const struct interleave_params *p, char *interleaved, char *const *plane,
                         int64_t bytes)
{
#define INTERLEAVE(planes)                                                                         \
    if (p->src_is_interleaved)                                                                     \
        interleave_as(planes, 1, p->shuffles, interleaved, plane, bytes);                          \
    else                                                                                           \
        interleave_as(planes, 0, p->shuffles, interleaved, plane, bytes)
    switch (p->planes) {
    case 2: INTERLEAVE(2); break;
    case 3: INTERLEAVE(3); break;
    case 4: INTERLEAVE(4); break;
    default: INTERLEAVE(p->planes);
    }
}

KERNEL(interleave, interleave_params)
{
    _Alignas(64) char buffer[COPY_BUFFER];
    const struct conversion *c = &p->conversion;
    int64_t src_size = type_size(c->src_type), dst_size = type_size(c->dst_type);
    int64_t first, pixels = take_piece(&item, &p->pixels, &first);
    int64_t bytes = pixels * min64(src_size, dst_size);
    int interleaved = p->src_is_interleaved;
    char *src =
        src_at(ctx, p->src, &p->outer, item) + first * src_size * (interleaved ? p->planes : 1);
    char *dst =
        dst_at(ctx, p->dst, &p->outer, item) + first * dst_size * (interleaved ? 1 : p->planes);
    /* An interleaved side is one long row. */
    char *from[MAX_PLANES] = {src}, *to[MAX_PLANES] = {dst}, *buffered[MAX_PLANES];
    for (int i = 0; i < p->planes; i++) {
        (interleaved ? to : from)[i] = (interleaved ? dst : src) + i * p->plane_stride;
        buffered[i] = buffer + i * bytes;
    }
    char **in = converts_first(c) ? buffered : from;
    char **out = converts(c) && !converts_first(c) ? buffered : to;
    if (in == buffered)
        move_rows(c, ctx, from, buffered, interleaved ? 1 : p->planes,
                  interleaved ? pixels * p->planes : pixels);
    interleave(p, interleaved ? in[0] : out[0], interleaved ? out : in, bytes);
    if (out == buffered)
        move_rows(c, ctx, buffered, to, interleaved ? p->planes : 1,
                  interleaved ? pixels : pixels * p->planes);
}
