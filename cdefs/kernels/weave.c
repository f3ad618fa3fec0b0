/* Transposes with one side too short for a register tile, such as the three channels of an image.
 */
#include "kernels/copy.h"

/* `bytes` of each plane, which is at least a vector. */
INLINE void weave_as(int planes, int src_is_woven, const char *shuffles, char *woven,
                     char *const *plane, int64_t bytes)
{
    for (int64_t next = 0; next < bytes; next += VBYTES) {
        int64_t x = min64(next, bytes - VBYTES);
        char *segments[SEGMENTS];
        vu8 in[MAX_PLANES];
#define LIST_SEGMENTS(piece)                                                                       \
    UNROLLED_FOR (int s = 0; s < SEGMENTS; s++)                                                    \
    segments[s] = woven + (x + 16 * s) * planes + 16 * piece
#define UNROLL_FEW _Pragma("GCC unroll 4")
        UNROLL_FEW for (int j = 0; j < planes; j++)
        {
            LIST_SEGMENTS(j);
            in[j] = src_is_woven ? vu8_load_segments((const char **)segments)
                                 : (vu8)vs32_load(plane[j] + x);
        }
        UNROLL_FEW for (int i = 0; i < planes; i++)
        {
            vu8 out = {0};
            UNROLL_FEW for (int j = 0; j < planes; j++) out |=
                vu8_shuffle(in[j], shuffles + 16 * (i * planes + j));
            LIST_SEGMENTS(i);
            if (src_is_woven)
                vs32_store(plane[i] + x, (vs32)out);
            else
                vu8_store_segments(segments, out);
        }
    }
}

NOINLINE void weave(const struct weave_params *p, char *woven, char *const *plane, int64_t bytes)
{
#define WEAVE(planes)                                                                              \
    if (p->src_is_woven)                                                                           \
        weave_as(planes, 1, p->shuffles, woven, plane, bytes);                                     \
    else                                                                                           \
        weave_as(planes, 0, p->shuffles, woven, plane, bytes)
    switch (p->planes) {
    case 2: WEAVE(2); break;
    case 3: WEAVE(3); break;
    case 4: WEAVE(4); break;
    default: WEAVE(p->planes);
    }
}

KERNEL(weave, weave_params)
{
    _Alignas(64) char buffer[COPY_BUFFER];
    const struct conversion *c = &p->conversion;
    int64_t src_size = type_size(c->src_type), dst_size = type_size(c->dst_type);
    int64_t first, pixels = take_piece(&item, &p->pixels, &first);
    int64_t bytes = pixels * min64(src_size, dst_size);
    int woven = p->src_is_woven;
    char *src = src_at(ctx, p->src, &p->outer, item) + first * src_size * (woven ? p->planes : 1);
    char *dst = dst_at(ctx, p->dst, &p->outer, item) + first * dst_size * (woven ? 1 : p->planes);
    /* A woven side is one long row. */
    char *from[MAX_PLANES] = {src}, *to[MAX_PLANES] = {dst}, *staged[MAX_PLANES];
    for (int i = 0; i < p->planes; i++) {
        (woven ? to : from)[i] = (woven ? dst : src) + i * p->plane_stride;
        staged[i] = buffer + i * bytes;
    }
    char **in = converts_first(c) ? staged : from;
    char **out = converts(c) && !converts_first(c) ? staged : to;
    if (in == staged)
        move_rows(c, ctx, from, staged, woven ? 1 : p->planes, woven ? pixels * p->planes : pixels);
    weave(p, woven ? in[0] : out[0], woven ? out : in, bytes);
    if (out == staged)
        move_rows(c, ctx, staged, to, woven ? p->planes : 1, woven ? pixels : pixels * p->planes);
}
