/* Walks the operands of a chain of exact steps, a piece of a row at a time. */
#include "integers.h"
#include "kernels/copy/convert.h"
#include "kernels/exact/steps.h"
#include "kernels/rowwise/rows.h"

enum { PIECE_BYTES = 4096 };

/* `count` elements of a row, which take `bytes` as whole vectors of lanes. */
struct piece {
    int64_t row, col, count, bytes;
};

INLINE int64_t lane_size(const struct exact_params *p)
{
    return p->lanes == TYPE_NONE ? 8 : type_size(p->lanes);
}

INLINE char *address_of(const struct exact_params *p, const struct context *ctx,
                        const struct operand *o, const struct piece *piece)
{
    int64_t offset = strided_offset(piece->row, p->row_rank, p->row_dims, o->row_strides);
    return (char *)at(ctx, o->at) + (offset + piece->col * o->col_stride) * type_size(o->type);
}

/* Whether the steps can work on the operand's own memory. */
INLINE int is_in_lanes(const struct exact_params *p, const struct operand *o,
                       const struct piece *piece)
{
    return o->type == p->lanes && o->col_stride == 1 && piece->count * lane_size(p) == piece->bytes;
}

/* For a constant, or an operand that is the same all along the row. */
static vu8 repeated(const struct exact_params *p, const struct context *ctx,
                    const struct exact_step *step, const struct piece *piece)
{
    const struct operand *o = &step->operand;
    const char *from = o->type ? address_of(p, ctx, o, piece) : NULL;
    if (p->lanes == TYPE_NONE)
        return (vu8)((from ? load_scalar(o->type, from, 0) : step->real) - (vf64){0});
    return lanes_splat(lane_size(p), from ? load_integer(o->type, from, 0) : step->whole);
}

/* The operand as lanes: in place, or in `buffer`. */
static const char *load(const struct exact_params *p, const struct context *ctx,
                        const struct exact_step *step, const struct piece *piece, char *buffer)
{
    const struct operand *o = &step->operand;
    if (o->col_stride == 0) {
        vu8 same = repeated(p, ctx, step, piece);
        for (int64_t i = 0; i < piece->bytes; i += VBYTES)
            vs32_store(buffer + i, (vs32)same);
        return buffer;
    }
    const char *from = address_of(p, ctx, o, piece);
    if (is_in_lanes(p, o, piece))
        return from;
    vs32_store(buffer + piece->bytes - VBYTES, (vs32){0});
    if (p->lanes == TYPE_NONE)
        load_doubles(o->type, from, (double *)buffer, piece->count);
    else
        convert_integers(o->type, p->lanes, 1, from, buffer, piece->count);
    return buffer;
}

static void store(const struct exact_params *p, const struct context *ctx, const char *from,
                  char *to, int64_t count)
{
    struct conversion conversion = {p->lanes, p->dst.type, .is_cast = p->wraps};
    if (p->lanes == TYPE_NONE)
        store_doubles(p->dst.type, (const double *)from, to, count);
    else
        move_rows(&conversion, ctx, (char **)&from, &to, 1, count);
}

/* Whether step s and the next can be done as one STEP_CLIP. */
INLINE int starts_clip(const struct exact_params *p, int s)
{
    const struct exact_step *step = &p->steps[s];
    return p->lanes != TYPE_NONE && s + 1 < p->step_count && step[0].algorithm == BINARY_MAX &&
           step[1].algorithm == BINARY_MIN && !step[0].operand.col_stride &&
           !step[1].operand.col_stride;
}

static void run_piece(const struct exact_params *p, const struct context *ctx,
                      const struct piece *piece)
{
    _Alignas(vf32) char held[PIECE_BYTES], other[PIECE_BYTES];
    const struct exact_step *steps = p->steps;
    char *dst = address_of(p, ctx, &p->dst, piece);
    struct step_run run = {held, load(p, ctx, steps, piece, held), other, 0, piece->bytes};
    for (int s = 1; s < p->step_count; s++, run.x = run.dst) {
        run.y_step = steps[s].operand.col_stride ? VBYTES : 0;
        run.y = run.y_step ? load(p, ctx, &steps[s], piece, other) : other;
        if (!run.y_step)
            vs32_store(other, (vs32)repeated(p, ctx, &steps[s], piece));
        int algorithm = starts_clip(p, s) ? STEP_CLIP : steps[s].algorithm;
        if (algorithm == STEP_CLIP)
            vs32_store(other + VBYTES, (vs32)repeated(p, ctx, &steps[++s], piece));
        if (s == p->step_count - 1 && is_in_lanes(p, &p->dst, piece))
            run.dst = dst;
        if (p->lanes == TYPE_NONE)
            step_doubles(algorithm, &run);
        else
            step_integers(p->lanes, algorithm, p->steps_wrap, &run);
    }
    if (run.x != dst || p->dst.type != p->lanes)
        store(p, ctx, run.x, dst, piece->count);
}

/* Whether there is one step, which can work on the operands' own memory, and so needs no buffer. */
INLINE int is_direct(const struct exact_params *p)
{
    const struct operand *x = &p->steps[0].operand, *y = &p->steps[p->step_count - 1].operand;
    return p->step_count == 2 + starts_clip(p, 1) && p->dst.type == p->lanes &&
           x->type == p->lanes && x->col_stride && (y->type == p->lanes || !y->col_stride);
}

/* Each operand is contiguous or constant along a row, and dst is contiguous. */
KERNEL(exact, exact_params)
{
    struct patch b = take_patch(&p->grid, &item);
    int64_t size = lane_size(p), end = b.col + b.cols;
    int64_t direct = is_direct(p) ? (b.cols * size & -VBYTES) / size : 0;
    for (int64_t row = b.row; row < b.row + b.rows; row++)
        for (int64_t col = b.col, count; col < end; col += count) {
            count = col == b.col && direct ? direct : min64(PIECE_BYTES / size, end - col);
            run_piece(p, ctx,
                      &(struct piece){row, col, count, (count * size + VBYTES - 1) & -VBYTES});
        }
}
