/* Keeps the best k of a row in a heap with the worst of them on top. Most of a long row cannot beat
 * that one, and is passed over in vectors. */
#include "kernels/indexing/keys.h"
#include "kernels/rowwise/rows.h"

/* A key above the complement of an index, so that the lower index wins a tie. */
typedef __int128 entry;

INLINE entry entry_of(int64_t key, int64_t index)
{
    return (entry)((unsigned __int128)key << 64 | ~(uint64_t)index);
}

INLINE int64_t index_of(entry e)
{
    return (int64_t)~(uint64_t)e;
}

/* Puts `e` in the subtree at `top`, whose root is vacant. The vacancy first sinks to a leaf, with
 * no branch to mispredict, since that is near where most entries belong. */
static void settle(entry *heap, int64_t count, int64_t top, entry e)
{
    int64_t hole = top;
    for (int64_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += heap[min64(child + 1, count - 1)] < heap[child];
        heap[hole] = heap[child];
    }
    for (; hole > top && e < heap[(hole - 1) / 2]; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = e;
}

INLINE void offer(enum data_type type, struct order o, const char *x, entry *heap, int64_t k,
                  int64_t first, int64_t end)
{
    for (int64_t i = first; i < end; i++) {
        int64_t key = key_of(type, o, x, i);
        if (key > (int64_t)(heap[0] >> 64))
            settle(heap, k, 0, entry_of(key, i));
    }
}

INLINE void offer_screen(enum data_type type, struct order o, const char *x, entry *heap, int64_t k,
                         int64_t first)
{
    if (type == TYPE_S64) {
        offer(type, o, x, heap, k, first, first + SCREEN);
        return;
    }
    for (int64_t i = first; i < first + SCREEN; i += VLEN) {
        vs32 keys = keys_of(type, o, x, i);
        for (unsigned lanes = vs32_bits(keys > (int32_t)(heap[0] >> 64)); lanes;
             lanes &= lanes - 1) {
            int lane = __builtin_ctz(lanes);
            if (keys[lane] > (int32_t)(heap[0] >> 64))
                settle(heap, k, 0, entry_of(keys[lane], i + lane));
        }
    }
}

INLINE void top_k_as(enum data_type type, const struct ranking_params *p, const struct context *ctx,
                     int64_t row)
{
    int64_t length = p->scan.length, k = p->k, size = type_size(type), i = 0;
    const char *x = (const char *)at(ctx, p->scan.src) + row * length * size;
    char *values = (char *)at(ctx, p->values) + row * k * size;
    s64 *indices = (s64 *)at(ctx, p->scan.dst) + row * k;
    struct order o = order_of(p);
    entry *heap = at(ctx, p->heap);
    for (; i < k; i++)
        heap[i] = entry_of(key_of(type, o, x, i), i);
    for (int64_t top = k / 2 - 1; top >= 0; top--)
        settle(heap, k, top, heap[top]);
    for (; i + SCREEN <= length; i += SCREEN)
        if (may_beat(type, o, x, i, index_of(heap[0])))
            offer_screen(type, o, x, heap, k, i);
    offer(type, o, x, heap, k, i, length);
    while (k-- > 0) {
        indices[k] = index_of(heap[0]);
        memcpy(values + k * size, x + index_of(heap[0]) * size, (size_t)size);
        settle(heap, k, 0, heap[k]);
    }
}

/* The grid has one column, and k is at least 1. */
KERNEL(top_k, ranking_params)
{
    struct patch b = take_patch(&p->scan.grid, &item);
#define TOP_K(type) top_k_as(type, p, ctx, row)
    for (int64_t row = b.row; row < b.row + b.rows; row++)
        FOR_ANY_TYPE(p->scan.type, TOP_K)
}
