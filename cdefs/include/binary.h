#pragma once
#include "walk.h"

/* The operands are dst and the two sources. */
struct binary_params {
    enum binary_algorithm algorithm;
    struct row_walk walk;
};
