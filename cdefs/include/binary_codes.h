#pragma once
#include "walk.h"

/* A scale and a zero point, each one number or absent. */
struct coding_refs {
    struct ref scale, zero_point;
};

/* Adds or multiplies the real values of two tensors of 8-bit codes, clamps the result,
 * and stores it as codes of the same type. The operands and the codings are for dst and then the
 * sources, and each row is contiguous. */
struct binary_codes_params {
    enum binary_algorithm algorithm;
    float low, high;
    struct coding_refs codings[3];
    struct row_walk walk;
};
