/* One step of exact arithmetic, over a run of lanes. */
#pragma once
#include "include/exact.h"
#include "simd.h"

/* A maximum and then a minimum, with the two vectors at `y`. Only integers take it. */
enum { STEP_CLIP = STEP_SQUARE + 1 };

/* `y_step` is VBYTES, or 0 for one vector that repeats. `dst` may be either input. */
struct step_run {
    char *dst;
    const char *x, *y;
    int64_t y_step, bytes;
};

/* Stores `result`, an expression in the vectors x and y, over the run. */
#define STORE_EACH(run, result)                                                                    \
    _Pragma("GCC unroll 2") for (int64_t i = 0, j = 0; i < run.bytes;                              \
                                 i += VBYTES, j += run.y_step)                                     \
    {                                                                                              \
        vu8 x = (vu8)vs32_load(run.x + i), y = (vu8)vs32_load(run.y + j);                          \
        vs32_store(run.dst + i, (vs32)(result));                                                   \
    }

/* `bytes` is a multiple of VBYTES. */
#define step_integers BASE_NAME(step_integers)
void step_integers(enum data_type lanes, int algorithm, int wraps, const struct step_run *run);

#define step_doubles BASE_NAME(step_doubles)
void step_doubles(int algorithm, const struct step_run *run);

/* Any number of contiguous elements, to doubles and back. */
#define load_doubles BASE_NAME(load_doubles)
void load_doubles(enum data_type type, const char *from, double *to, int64_t n);

#define store_doubles BASE_NAME(store_doubles)
void store_doubles(enum data_type type, const double *from, char *to, int64_t n);
