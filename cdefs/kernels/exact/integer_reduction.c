/* Reductions of integers. Partial results have 128 bits, so no sum overflows before it is stored.
 */
#include "integers.h"
#include "kernels/exact/sums.h"
#include "kernels/rowwise/reduction.h"

typedef __int128 total;

/* A sum that is stored in the type of its terms, and wraps. Their own lanes hold it. */
#define WRAPPING_SUM ((enum reduce_op)(REDUCE_MIN + 1))

INLINE total identity(enum reduce_op op)
{
    return op == REDUCE_MAX ? INT64_MIN : op == REDUCE_MIN ? INT64_MAX : op == REDUCE_MUL;
}

INLINE total clamped(total x, total low, total high)
{
    return x < low ? low : x > high ? high : x;
}

/* A product stops growing at 2^63, where it saturates any type, but a zero still undoes that. */
INLINE total join(enum reduce_op op, int wraps, total a, total b)
{
    switch ((int)op) {
    case WRAPPING_SUM:
    case REDUCE_SUM: return a + b;
    case REDUCE_MUL:
        return wraps ? (int64_t)((uint64_t)a * (uint64_t)b)
                     : clamped(a * b, INT64_MIN, -(total)INT64_MIN);
    case REDUCE_MAX: return a > b ? a : b;
    default: return a < b ? a : b;
    }
}

INLINE total element(enum data_type type, const void *src, int64_t index)
{
    return type == TYPE_NONE ? ((const total *)src)[index] : load_integer(type, src, index);
}

/* 64 bits are enough for most, and quicker. */
INLINE total reduce_scalars(enum reduce_op op, enum data_type type, int wraps, const void *src,
                            int64_t i, int64_t stride, int64_t count)
{
    if (type == TYPE_NONE || op == REDUCE_MUL || op == WRAPPING_SUM ||
        (op == REDUCE_SUM && type == TYPE_S64)) {
        total result = identity(op);
        for (; count > 0; count--, i += stride)
            result = join(op, wraps, result, element(type, src, i));
        return result;
    }
    int64_t result = (int64_t)identity(op);
    for (; count > 0; count--, i += stride) {
        int64_t x = load_integer(type, src, i);
        result = op == REDUCE_SUM   ? result + x
                 : op == REDUCE_MAX ? max64(result, x)
                                    : min64(result, x);
    }
    return result;
}

/* Ties go to even. */
static total nearest_quotient(total x, int64_t divisor)
{
    total quotient = x == (int64_t)x ? (int64_t)x / divisor : x / divisor;
    total rest = x - quotient * divisor, twice = 2 * (rest < 0 ? -rest : rest);
    return quotient + (twice + (quotient & 1) > divisor ? (x < 0 ? -1 : 1) : 0);
}

static void store_result(const struct reduce_params *p, void *dst, int64_t index, total x)
{
    if (p->dst_type == TYPE_NONE) {
        ((total *)dst)[index] = x;
    } else if (!type_is_integer(p->dst_type)) {
        store_scalar(p->dst_type, dst, index,
                     (x == (int64_t)x ? (double)(int64_t)x : (double)x) / p->divisor);
    } else {
        x = p->divisor == 1 ? x : nearest_quotient(x, (int64_t)p->divisor);
        store_integer(p->dst_type, dst, index,
                      (int64_t)(p->wraps ? x : clamped(x, INT64_MIN, INT64_MAX)), p->wraps);
    }
}

/* The running sums of a vector of elements. Bytes are widened to s32. A wider element is summed as
 * its upper half and its whole, which wraps; between them they give the exact sum of a chunk. */
struct sums {
    vu8 whole, upper;
};

INLINE int64_t lanes_of(enum reduce_op op, enum data_type type)
{
    return op == REDUCE_SUM && type_size(type) == 1 ? VLEN : VBYTES / type_size(type);
}

/* Adds a vector of elements. A maximum or minimum is kept in `whole`. */
INLINE struct sums take(enum reduce_op op, enum data_type type, struct sums s, const char *src)
{
    enum data_type lanes = type == TYPE_BOOL ? TYPE_U8 : type;
    if (op == REDUCE_SUM && type_size(type) == 1)
        return (struct sums){lanes_add(TYPE_S32, s.whole, (vu8)vs32_load_as(type, src, 0)),
                             s.upper};
    vu8 x = (vu8)vs32_load(src);
    if (op == WRAPPING_SUM)
        return (struct sums){lanes_add(lanes, s.whole, x), s.upper};
    if (op != REDUCE_SUM)
        return (struct sums){op == REDUCE_MAX ? lanes_max(lanes, s.whole, x)
                                              : lanes_min(lanes, s.whole, x),
                             s.upper};
    /* An s64 is shifted as unsigned, after its sign is flipped, since AVX2 has no signed shift. */
    vu8 upper = type == TYPE_S32 ? (vu8)((vs32)x >> 16)
                                 : (vu8)((((vu64)x ^ (UINT64_C(1) << 63)) >> 32) - (1u << 31));
    return (struct sums){lanes_add(lanes, s.whole, x), lanes_add(lanes, s.upper, upper)};
}

INLINE struct sums start(enum reduce_op op, enum data_type type)
{
    int64_t first = op == REDUCE_MAX   ? type_lowest(type)
                    : op == REDUCE_MIN ? type_highest(type)
                                       : 0;
    return (struct sums){lanes_splat(type_size(type), first), {0}};
}

INLINE total lane(enum reduce_op op, enum data_type type, const struct sums *s, int64_t i)
{
    if (op != REDUCE_SUM)
        return load_integer(type, &s->whole, i);
    if (type_size(type) == 1)
        return load_integer(TYPE_S32, &s->whole, i);
    int64_t whole = load_integer(type, &s->whole, i), upper = load_integer(type, &s->upper, i);
    if (type == TYPE_S32)
        return upper * 0x10000 + (uint32_t)(whole - upper * 0x10000);
    return (total)upper * 0x100000000 + ((uint64_t)whole - ((uint64_t)upper << 32));
}

INLINE struct sums joined(enum reduce_op op, enum data_type type, struct sums a, struct sums b)
{
    if (op != REDUCE_SUM)
        return take(op, type, a, (const char *)&b.whole);
    return (struct sums){lanes_add(type, a.whole, b.whole), lanes_add(type, a.upper, b.upper)};
}

/* Not for a sum of bytes. */
INLINE total all_lanes(enum reduce_op op, enum data_type type, struct sums s)
{
    int64_t size = type_size(type);
    UNROLLED_FOR (int step = VBYTES / 2; step; step /= 2)
        if (step * size < VBYTES)
            s = joined(op, type, s,
                       (struct sums){lanes_exchange(size, s.whole, step),
                                     lanes_exchange(size, s.upper, step)});
    return lane(op, type, &s, 0);
}

/* Products and partial results are left to scalar code. */
INLINE int has_vectors(enum reduce_op op, enum data_type type)
{
    return op != REDUCE_MUL && type != TYPE_NONE;
}

INLINE total reduce_row(enum reduce_op op, enum data_type type, int wraps, const char *src,
                        struct span span)
{
    total result = identity(op);
    int64_t i = span.first, end = i + span.count;
    if (op == REDUCE_SUM && type_size(type) == 1 && span.count >= VBYTES) {
        /* s8 is summed as u8, with 128 added to each. */
        vu64 sums = {0};
        for (; i + VBYTES <= end; i += VBYTES) {
            vu8 x = (vu8)vs32_load(src + i);
            sums +=
                vu8_sum_eights(type == TYPE_BOOL ? (vu8)(x != 0) & 1 : x ^ (u8)type_lowest(type));
        }
        UNROLLED_FOR (int step = VLEN / 4; step; step /= 2)
            sums += (vu64)lanes_exchange(8, (vu8)sums, step);
        result = type_lowest(type) * (i - span.first) + (int64_t)sums[0];
    } else if (has_vectors(op, type) && span.count >= lanes_of(op, type) &&
               !(op == REDUCE_SUM && type_size(type) == 1)) {
        int64_t lanes = lanes_of(op, type), size = type_size(type);
        struct sums a = start(op, type), b = a;
        for (; i + 4 * lanes <= end; i += 4 * lanes)
            UNROLLED_FOR (int k = 0; k < 4; k += 2) {
                fetch_ahead(src + (i + k * lanes) * size, 2 * VBYTES);
                a = take(op, type, a, src + (i + k * lanes) * size);
                b = take(op, type, b, src + (i + (k + 1) * lanes) * size);
            }
        for (; i + lanes <= end; i += lanes)
            a = take(op, type, a, src + i * size);
        if (op == REDUCE_MAX || op == REDUCE_MIN) /* an element may be seen twice */
            b = take(op, type, b, src + (end - lanes) * size), i = end;
        result = all_lanes(op, type, joined(op, type, a, b));
    }
    return join(op, wraps, result, reduce_scalars(op, type, wraps, src, i, 1, end - i));
}

INLINE void take_rows(enum reduce_op op, enum data_type type, int rows, struct sums *sums,
                      int64_t vectors, const char *src, int64_t step)
{
    for (int64_t v = 0; v < vectors; v++, src += lanes_of(op, type) * type_size(type)) {
        struct sums next = sums[v];
        UNROLLED_FOR (int r = 0; r < rows; r++)
            next = take(op, type, next, src + r * step);
        sums[v].whole = next.whole;
        if (op == REDUCE_SUM && type_size(type) > 1)
            sums[v].upper = next.upper;
    }
}

/* Stores the results at once, if `whole` holds them and they need no division. */
INLINE int store_vector(enum reduce_op op, enum data_type type, const struct reduce_params *p,
                        struct sums s, void *dst, int64_t index)
{
    char *to = (char *)dst + index * type_size(p->dst_type);
    if (p->divisor != 1 || !type_is_integer(p->dst_type))
        return 0;
    if (op == REDUCE_SUM && type_size(type) == 1) {
        vs32_store_as(p->dst_type, to, (vs32)s.whole, p->wraps);
        return 1;
    }
    if (p->dst_type != type)
        return 0;
    if (type == TYPE_BOOL)
        s.whole = lanes_min(TYPE_U8, s.whole, lanes_splat(1, 1));
    if (op == REDUCE_SUM && !p->wraps) { /* a sum fits if its upper half is well within range */
        int64_t size = type_size(type), limit = 1ll << (4 * size - 2);
        vu8 is_large = lanes_greater(type, s.upper, lanes_splat(size, limit)) |
                       lanes_greater(type, lanes_splat(size, -limit), s.upper);
        if (vs32_any((vs32)is_large))
            return 0;
    }
    vs32_store(to, (vs32)s.whole);
    return 1;
}

/* Returns how many of the columns it has done, which is those that fill vectors. */
INLINE int64_t reduce_columns(enum reduce_op op, enum data_type type, const struct reduce_params *p,
                              const char *src, int64_t rows, int64_t cols, void *dst, int64_t first)
{
    struct sums sums[REDUCE_COLUMNS / (VLEN / 2)];
    int64_t lanes = lanes_of(op, type), vectors = cols / lanes, size = type_size(type);
    int64_t step = p->grid.cols * size, has_sums = rows > REDUCE_FEW_ROWS;
    for (int64_t v = 0; has_sums && v < vectors; v++)
        sums[v] = start(op, type);
    for (; has_sums && rows >= 4; rows -= 4, src += 4 * step)
        take_rows(op, type, 4, sums, vectors, src, step);
    if (op == REDUCE_SUM && type == TYPE_S32 && !has_sums && p->dst_type == type &&
        p->divisor == 1) {
        for (int64_t v = 0; v < vectors; v++, src += VBYTES) {
            struct sums s = take(op, type, start(op, type), src);
            for (int64_t r = 1; r < rows; r++)
                s = take(op, type, s, src + r * step);
            vs32_store((s32 *)dst + first + v * VLEN, saturated_sum((vu32)s.whole, (vs32)s.upper));
        }
        return vectors * lanes;
    }
    /* The last rows are taken on the way to dst. The copy tells the compiler that it stays. */
    const struct reduce_params rule = *p;
    for (int64_t v = 0; v < vectors; v++, src += lanes * size) {
        struct sums s = has_sums ? sums[v] : start(op, type);
        for (int64_t r = 0; r < rows; r++)
            s = take(op, type, s, src + r * step);
        if (store_vector(op, type, &rule, s, dst, first + v * lanes))
            continue;
        sums[0] = s;
        for (int64_t k = 0; k < lanes; k++)
            store_result(p, dst, first + v * lanes + k, lane(op, type, sums, k));
    }
    return vectors * lanes;
}

INLINE void reduce_as(enum reduce_op op, enum data_type type, const struct reduce_params *p,
                      const struct context *ctx, struct patch b)
{
    const char *src = at(ctx, p->src);
    void *dst = at(ctx, p->dst);
    int64_t stride = p->grid.cols;
    int is_exact = op != REDUCE_SUM && op != REDUCE_MUL && type != TYPE_NONE && p->dst_type == type;
    for (int64_t r = b.row; r < b.row + b.rows; r++) {
        struct span s = span_of(p, r);
        if (stride == 1) {
            total result = reduce_row(op, type, p->wraps, src, s);
            if (is_exact)
                store_wrapped(type, dst, r, (int64_t)result);
            else
                store_result(p, dst, r, result);
            continue;
        }
        int64_t c = b.col;
        if (has_vectors(op, type) && s.count)
            c += reduce_columns(op, type, p, src + (s.first * stride + c) * type_size(type),
                                s.count, b.cols, dst, r * stride + c);
        for (; c < b.col + b.cols; c++) {
            store_result(
                p, dst, r * stride + c,
                reduce_scalars(op, type, p->wraps, src, s.first * stride + c, stride, s.count));
        }
    }
}

/* A chunk is at most 2^13 elements. */
KERNEL(reduce_integers, reduce_params)
{
    struct patch b = take_patch(&p->grid, &item);
#define REDUCE(type)                                                                               \
    switch (p->op) {                                                                               \
    case REDUCE_SUM:                                                                               \
        if (type != TYPE_NONE && type != TYPE_BOOL && p->wraps && p->dst_type == type &&           \
            p->divisor == 1)                                                                       \
            reduce_as(WRAPPING_SUM, type, p, ctx, b);                                              \
        else                                                                                       \
            reduce_as(REDUCE_SUM, type, p, ctx, b);                                                \
        break;                                                                                     \
    case REDUCE_MUL: reduce_as(REDUCE_MUL, type, p, ctx, b); break;                                \
    case REDUCE_MAX: reduce_as(REDUCE_MAX, type, p, ctx, b); break;                                \
    case REDUCE_MIN: reduce_as(REDUCE_MIN, type, p, ctx, b); break;                                \
    }
    SWITCH_TYPE(p->src_type, INTEGER_CASES(REDUCE) TYPE_CASE(TYPE_NONE, REDUCE))
}
