#include "arrays.h"

/* The end of an object's header, and the fields that NumPy's C ABI puts after it. */
struct array {
    uintptr_t class, data;
    int rank;
    const intptr_t *dims, *strides;
    uintptr_t base, dtype;
};

int64_t primdnn_read_arrays(const struct numpy_objects *known, uintptr_t objects, int64_t count,
                            uintptr_t *addresses, int64_t *layouts)
{
    int64_t *next = layouts;
    for (int64_t i = 0; i < count; i++) {
        const char *object = ((const char *const *)objects)[i];
        const struct array *a = (const void *)(object + known->header_bytes - sizeof a->class);
        if (a->class != known->array_class || a->rank > MAX_DIMS)
            return 0;
        int type = 0;
        for (; known->dtypes[type] != a->dtype; type++)
            if (!known->dtypes[type])
                return 0;
        *next++ = type << 8 | a->rank;
        for (int d = 0; d < a->rank; d++)
            *next++ = a->dims[d], *next++ = a->strides[d];
        addresses[i] = a->data;
    }
    return next - layouts;
}
