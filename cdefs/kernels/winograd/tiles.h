/* Where Winograd's tiles lie in the image. */
#pragma once
#include "include/winograd.h"
#include "kernels/product/pixels.h"
#include "kernels/product/zero_points.h"

/* A tile's first output. Along an axis, tile i covers phase i % dilation. */
struct place {
    int64_t n, z, y, x;
};

INLINE int64_t first_output(int m, int64_t tile, int64_t dilation)
{
    return dilation == 1 ? tile * m : tile / dilation * dilation * m + tile % dilation;
}

INLINE struct place place_of(int m, const struct winograd_params *p, int64_t row)
{
    const struct window *w = p->src.windows;
    struct place at;
    at.x = first_output(m, take_digit(&row, p->tiles_wide), w[2].dilation);
    at.y = first_output(m, take_digit(&row, p->tiles_high), w[1].dilation);
    at.z = take_digit(&row, w[0].output);
    at.n = row;
    return at;
}

INLINE int64_t padded_depth(const struct winograd_params *p)
{
    return ceil_div(p->depth, VLEN) * VLEN;
}

/* An odd number of cache lines spreads the points over the cache's sets. */
INLINE int64_t spaced(int64_t floats)
{
    return (ceil_div(floats, 16) | 1) * 16;
}

/* Points `to` at row 0 of dst, if the block's columns can be stored to any row from registers. */
INLINE int stores_anywhere(const struct winograd_params *p, const struct context *ctx,
                           const struct block *b, struct tile *to)
{
    const struct output *o = &p->output;
    struct block all = {.rows = o->epilogue.row_dims[0], .col = b->col, .cols = b->cols};
    return o->epilogue.row_rank == 1 && !o->fusion.activations &&
           output_from_tile(o, ctx, &all, to);
}
