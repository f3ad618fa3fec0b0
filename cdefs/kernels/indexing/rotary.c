/* Rotary embedding. An earlier job has checked the positions. */
#include "include/indexing.h"
#include "kernels/copy/items.h"
#include "kernels/rowwise/cursor.h"

/* One vector of src, and its rows of the tables. */
struct turn {
    char *dst;
    const char *src, *cos, *sin;
};

#define LOAD(type, base, i, n) vf32_load_as_upto(type, (base) + (i) * type_size(type), n)
#define STORE(i, x, n) vf32_store_as_upto(type, t.dst + (i) * type_size(type), x, n)

/* Element i pairs with element i + pairs. */
INLINE void turn_halves(enum data_type type, enum data_type tables, struct turn t, int64_t pairs)
{
    FOR_VECTORS(0, pairs, {
        vf32 cos = LOAD(tables, t.cos, i, n), sin = LOAD(tables, t.sin, i, n);
        vf32 a = LOAD(type, t.src, i, n), b = LOAD(type, t.src, i + pairs, n);
        STORE(i, a * cos - b * sin, n);
        STORE(i + pairs, b * cos + a * sin, n);
    });
}

/* Neighbours pair, so a vector of each table serves two of src. */
INLINE void turn_neighbours(enum data_type type, enum data_type tables, struct turn t,
                            int64_t pairs)
{
    vs32 lane = vs32_iota(), even_sign = (vs32)((vu32)~lane << 31);
    FOR_VECTORS(0, pairs, {
        vf32 cos = LOAD(tables, t.cos, i, n), sin = LOAD(tables, t.sin, i, n);
        UNROLLED_FOR (int done = 0; done <= VLEN; done += VLEN)
            if (done < 2 * n) {
                vs32 pair = (lane + done) >> 1;
                vf32 x = LOAD(type, t.src, 2 * i + done, 2 * n - done);
                vf32 partner = (vf32)((vs32)vf32_permute(x, lane ^ 1) ^ even_sign);
                STORE(2 * i + done, x * vf32_permute(cos, pair) + partner * vf32_permute(sin, pair),
                      2 * n - done);
            }
    });
}

INLINE void turn_rows(enum data_type type, enum data_type tables, const struct rotary_params *p,
                      const struct context *ctx, int64_t item)
{
    const char *cos = at(ctx, p->cos.at), *sin = at(ctx, p->sin.at);
    int64_t pairs = p->pairs, turned = 2 * pairs * type_size(type);
    int64_t kept = p->size * type_size(type) - turned;
    FOR_ROWS (c, &p->walk, ctx, item, 3) {
        int64_t position = *(const s64 *)c.at[2];
        position = (position < 0 ? position + p->length : position) * type_size(tables);
        struct turn t = {c.at[0], c.at[1], cos + position * p->cos.strides[0],
                         sin + position * p->sin.strides[0]};
        if (p->interleaved)
            turn_neighbours(type, tables, t, pairs);
        else
            turn_halves(type, tables, t, pairs);
        if (kept && t.dst != t.src)
            copy_run(t.dst + turned, t.src + turned, kept);
    }
}

/* dst has the type of src. The tables are both f32, or both of that type. All rows are contiguous.
 */
KERNEL(rotary, rotary_params)
{
#define TURN(constant)                                                                             \
    if (p->cos.type == constant)                                                                   \
        turn_rows(constant, constant, p, ctx, item);                                               \
    else if (p->cos.type == TYPE_F32)                                                              \
        turn_rows(constant, TYPE_F32, p, ctx, item);                                               \
    else                                                                                           \
        unknown_type()
    SWITCH_TYPE(p->walk.operands[0].type, FLOAT_CASES(TURN))
}
