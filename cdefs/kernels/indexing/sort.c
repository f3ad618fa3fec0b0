/* Top k for a large k: a stable radix sort of the whole row. */
#include "kernels/indexing/keys.h"
#include "kernels/rowwise/rows.h"

enum { DIGIT_BITS = 11, DIGITS = 3, RADIX = 1 << DIGIT_BITS };

/* An entry has its rank key, smallest for the best, above its index. */
INLINE uint32_t digit_of(uint64_t entry, int place)
{
    return entry >> (32 + place * DIGIT_BITS) & (RADIX - 1);
}

/* Returns whichever of the two buffers holds the sorted entries. */
static uint64_t *sorted(uint64_t *entries, uint64_t *spare, int64_t length)
{
    uint32_t starts[DIGITS][RADIX] = {0};
    for (int64_t i = 0; i < length; i++)
        UNROLLED_FOR (int place = 0; place < DIGITS; place++)
            starts[place][digit_of(entries[i], place)]++;
    UNROLLED_FOR (int place = 0; place < DIGITS; place++) {
        if (starts[place][digit_of(entries[0], place)] == length)
            continue;
        for (uint32_t digit = 0, total = 0; digit < RADIX; digit++) {
            total += starts[place][digit];
            starts[place][digit] = total - starts[place][digit];
        }
        for (int64_t i = 0; i < length; i++)
            spare[starts[place][digit_of(entries[i], place)]++] = entries[i];
        uint64_t *full = spare;
        spare = entries, entries = full;
    }
    return entries;
}

INLINE void sort_row(enum data_type type, const struct ranking_params *p, const struct context *ctx,
                     int64_t row)
{
    int64_t length = p->scan.length, k = p->k, size = type_size(type);
    const char *x = (const char *)at(ctx, p->scan.src) + row * length * size;
    char *values = (char *)at(ctx, p->values) + row * k * size;
    s64 *indices = (s64 *)at(ctx, p->scan.dst) + row * k;
    uint64_t *entries = at(ctx, p->heap);
    struct order o = order_of(p);
    for (int64_t i = 0; i < length; i++)
        entries[i] = (uint64_t)(INT32_MAX - key_of(type, o, x, i)) << 32 | (uint64_t)i;
    entries = sorted(entries, entries + length, length);
    for (int64_t i = 0; i < k; i++) {
        indices[i] = (uint32_t)entries[i];
        memcpy(values + i * size, x + indices[i] * size, (size_t)size);
    }
}

/* For any type but s64, and a length below 2^32. The heap has room for an entry for each element.
 */
KERNEL(top_k_by_sorting, ranking_params)
{
    struct patch b = take_patch(&p->scan.grid, &item);
#define SORT(type) sort_row(type, p, ctx, row)
    for (int64_t row = b.row; row < b.row + b.rows; row++)
        SWITCH_TYPE(p->scan.type, FLOAT_CASES(SORT) BYTE_CASES(SORT) TYPE_CASE(TYPE_S32, SORT)
                                      TYPE_CASE(TYPE_BOOL, SORT))
}
