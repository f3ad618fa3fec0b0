/* Reads a long list of NumPy arrays, for which Python's attributes would take longer than a copy.
 */
#pragma once
#include "core.h"

/* The addresses of Python objects: the class `ndarray`, and the dtypes that are expected, up to a
 * null. `header_bytes` is the size of an object with no fields. */
struct numpy_objects {
    int64_t header_bytes;
    uintptr_t array_class, dtypes[TYPE_COUNT + 1];
};

/* Finds element zero of each of the objects that are listed at `objects`. Writes words to `layouts`
 * that are equal only for lists of the same dtypes, shapes and strides: at most 1 + 2 * MAX_DIMS
 * for each. Returns their number; or 0 for another class, another dtype or too many axes. */
int64_t primdnn_read_arrays(const struct numpy_objects *known, uintptr_t objects, int64_t count,
                            uintptr_t *addresses, int64_t *layouts);
