#pragma once
#include "indexing.h"

/* The most terms that are added to one f32 sum. */
enum { SCATTER_TERMS = 512 };

/* The terms that one slice has taken since its sums last moved, and one more than the number of its
 * row of totals, or 0. */
struct slice_count {
    int32_t terms, row;
};

/* Accumulates f32, with one index for a whole row of a patch. Per thread, `counts` has an entry for
 * each slice, and `owners` and `totals` have an index and a row for each SCATTER_TERMS updates. */
struct long_scatter_params {
    struct gather_params scatter;
    struct ref counts, owners, totals;
};
