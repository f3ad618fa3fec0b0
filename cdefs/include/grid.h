#pragma once
#include "core.h"

/* A matrix that is cut into one patch for each item. */
struct grid {
    int64_t rows, cols, patch_rows, patch_cols;
};
