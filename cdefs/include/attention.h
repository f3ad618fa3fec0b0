#pragma once
#include "core.h"

/* The keys in one block of the forward pass, and of the backward one. A row of the backward pass's
 * scores is padded, so that a column spreads over every set of the cache. */
enum { ATTENTION_KEYS = 96, ATTENTION_BACKWARD_KEYS = 128, ATTENTION_BACKWARD_PITCH = 144 };

/* The most queries in an item of attention_rows. */
enum { ATTENTION_ROWS = 16 };

/* The most parts that decoding cuts the keys of a head into. It is a power of two. */
enum { ATTENTION_PARTS = 8 };

enum causality { CAUSAL_NONE, CAUSAL_TOP_LEFT, CAUSAL_BOTTOM_RIGHT };

/* `mask` is absent, or has the dims of the scores. Except in the reference, every last stride is 1,
 * though the mask's may be 0. `window` is 0 for none. `key_lengths` is absent, or holds a checked
 * int64 for each batch entry. In a backward pass, `dst` is diff_dst. `doubles` is per thread.
 * If `rows` is present, the key and the value are dense, and that s64 counts their heads' rows. */
struct attention {
    struct tensor query, key, value, mask, dst;
    double scale;
    enum causality causal;
    int64_t window;
    struct ref key_lengths, rows, doubles;
};

/* An item is `block` queries, and the rest is its thread's scratch. The last three serve only
 * attention_tiled. `pairs` holds one block of keys, each followed by its value, `pair_stride`
 * floats apart. */
struct attention_params {
    struct attention attention;
    int64_t block, pair_stride;
    struct ref queries, results, statistics, scores, pairs;
};

/* `parts` is [batch][head][ATTENTION_PARTS][part_stride] floats. `queries` is per thread. */
struct attention_decoding_params {
    struct attention attention;
    int64_t part_stride;
    struct ref parts, queries;
};

/* The queries that read one key head come in blocks of `block`. An item takes one in `splits` of
 * those blocks, and gives its own `diff_key` and `diff_value`, whose batch axis is
 * [split][batch]. The rest is its thread's scratch, which backward.c describes. */
struct attention_backward_params {
    struct attention attention;
    struct tensor diff_query, diff_key, diff_value;
    int64_t block, splits;
    struct ref key_columns, value_columns, key_panels, poison, key_sums, value_sums;
    struct ref queries, gradients, query_panels, gradient_panels, query_sums;
    struct ref weights, slopes, largest, statistics;
};
