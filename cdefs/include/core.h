/* What every kernel's parameters are made of. cffi reads the headers of this folder less their
 * `#` lines, so they hold plain declarations, and constants are enums. */
#pragma once
#include <stdint.h>

enum { MAX_DIMS = 12 };

/* data_types.h has a row for each. */
enum data_type {
    TYPE_NONE,
    TYPE_F32,
    TYPE_BF16,
    TYPE_F16,
    TYPE_S32,
    TYPE_S8,
    TYPE_U8,
    TYPE_S64,
    TYPE_BOOL,
    TYPE_S4,
    TYPE_U4,
    TYPE_COUNT
};

/* A slot is the address of an argument's element zero, or of a scratch area. */
enum { SLOT_NONE, SLOT_SHARED, SLOT_LOCAL, SLOT_FIRST_ARGUMENT };

/* A place in a buffer. `offset` counts bytes. All zeros means absent. */
struct ref {
    int64_t slot, offset;
};

/* Strides count elements and are signed. */
struct tensor {
    struct ref at;
    enum data_type type;
    int rank;
    int64_t dims[MAX_DIMS], strides[MAX_DIMS];
};

/* A fault in the data, such as a bad box. A nonzero `code` ends the run after the current job,
 * and the implementation that planned the job puts it into words. */
struct fault {
    int64_t code, index;
    double value;
};

/* `local` is the calling thread's scratch. Only a job of one item may write to `fault`. */
struct context {
    const uintptr_t *slots;
    uintptr_t local;
    struct fault *fault;
};

typedef void kernel_fn(const void *params, const struct context *ctx, int64_t item);
