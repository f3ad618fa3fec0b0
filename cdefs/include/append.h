#pragma once
#include "core.h"

/* The items that share one head of the result. */
enum { APPEND_PARTS = 4 };

enum { APPEND_SHRINKS = 1, APPEND_BAD_START };

/* `src` and `dst` are dense [batch][head][row][row_bytes], and `rows` holds the number of rows in
 * each, as two s64. `starts` has an s64 for each batch entry. The last stride of `updates` is 1. */
struct append_params {
    struct ref src, dst, rows, starts;
    struct tensor updates;
    int64_t row_bytes;
};
