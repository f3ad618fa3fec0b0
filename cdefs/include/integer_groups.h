#pragma once
#include "product.h"

enum { GROUPS_MAX_LINES = 32, GROUPS_MAX_STEPS = 256 };

/* How an integer convolution with as many outputs as inputs in each small group fills its words.
 *
 * A span is the 4 * VLEN channels whose bytes fill a vector. Its sums are four vectors, and lane i
 * of vector v has channel 4 i + v. A word holds neighbouring channels of a `bundle`, which is one
 * group, or the groups that make up four channels. But if `stacks`, groups have one channel, and a
 * word holds it from several lines of the window. A step multiplies one word in each lane, and the
 * steps run over (line or stack of lines, tap, word of the bundle). */
struct group_words {
    int stacks;
    int64_t channels, bundle, lines, taps, steps;
};

/* Weights are [span][step][4 vectors], and each span ends with four vectors of its filters' sums.
 * A last span of half the channels holds them twice.
 * Strides count elements, and are for the output channel, the input channel and the three taps. */
struct pack_groups_params {
    struct ref src, dst;
    struct group_words words;
    int64_t cols, kernel_height, strides[5];
};

/* An item takes `block_height` by `block_width` outputs of one span. `held` has room for the words
 * of one window's lines, each of `pixels` inputs. */
struct integer_groups_params {
    struct image src;
    struct ref weights;
    struct group_words words;
    int64_t cols, block_height, block_width, pixels;
    struct ref held, sums;
    struct output output;
};
