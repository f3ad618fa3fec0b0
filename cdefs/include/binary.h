#pragma once
#include "walk.h"

/* The most sources that sum_integers takes. */
enum { FEW_INTEGERS = 16 };

/* The operands are dst and the two sources. */
struct binary_params {
    enum binary_algorithm algorithm;
    struct row_walk walk;
};

/* `count` operands, each with the grid and the rows of `walk`, whose only operand is dst. */
struct sum_params {
    struct row_walk walk;
    int count;
    const struct operand *sources;
};
