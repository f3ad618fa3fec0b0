/* The functions that Python calls. */
#pragma once
#include "core.h"

enum { MAX_THREADS = 1024 };

/* `params` is the tag of the struct that `run` takes. */
struct kernel {
    const char *name, *params;
    kernel_fn *run;
};

/* What planning needs to know of an instruction set. The register tile is `tile_rows` by
 * `tile_vectors` of `vlen` floats. Integer products read their source as `int8_source`. */
struct isa_shape {
    int vlen, tile_rows, tile_vectors;
    enum data_type int8_source;
};

/* `kernels` ends with a null name. */
struct kernel_table {
    const char *isa, *features, *extends;
    struct isa_shape shape;
    const struct kernel *kernels;
};

/* The references, then each instruction set that was built, then null. */
const struct kernel_table *const *primdnn_tables(void);
int primdnn_cpu_has(const char *feature);

/* Items are independent. `threads` is the most that the job can keep busy. The job runs
 * `rounds` times, each finishing before the next starts, and the items' numbers count on. */
struct job {
    kernel_fn *run;
    const void *params;
    int64_t items, rounds;
    int threads;
};

/* Scratch is `shared_bytes`, then `local_bytes` for each thread; both are multiples of 64. */
struct program {
    const struct job *jobs;
    int job_count, slot_count;
    int64_t shared_bytes, local_bytes;
};

/* `offset` bytes after one of the addresses that a run brings. */
struct relocation {
    int64_t base, offset;
};

/* One execution. Its scratch serves `threads`, and is the arena if SLOT_SHARED comes to zero. */
struct step {
    const struct program *program;
    const struct relocation *slots;
    int threads;
};

/* What a stream brings to a run. The run fills in `fault`, and where it came from. */
struct runner {
    uintptr_t arena;
    int threads, flush_denormals;
    struct fault fault;
    int64_t faulty_step, faulty_job;
};

/* A cap on the threads of every run in the process; 0 is none. */
void primdnn_limit_threads(int threads);
int primdnn_thread_limit(void);

enum { MAX_SLOTS = 4096 };

/* Both return nonzero after a fault. `seconds` is null, or gets each step's time. */
int primdnn_run(struct runner *runner, const struct program *program, const uintptr_t *addresses,
                int threads);
int primdnn_run_steps(struct runner *runner, const struct step *steps, int64_t count,
                      const uintptr_t *bases, double *seconds);
