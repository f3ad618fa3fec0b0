#pragma once
#include "core.h"

/* The keys in one block. */
enum { ATTENTION_KEYS = 96 };

/* `mask` is absent, or has the dims of the scores. Except in the reference, every tensor is f32
 * with a last stride of 1, though the mask's may be 0.
 *
 * The rest serve attention_tiled, whose item is `block` queries, and are its thread's scratch.
 * `pairs` holds one block of keys, each followed by its value, `pair_stride` floats apart. */
struct attention_params {
    struct tensor query, key, value, mask, dst;
    float scale;
    int causal;
    int64_t block, pair_stride;
    struct ref queries, results, statistics, scores, pairs;
};
