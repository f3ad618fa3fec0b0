#pragma once
#include <pthread.h>
#include <stdint.h>

/* Starts a thread that can run kernels, or returns nonzero. It blocks signals, which are the
 * interpreter's, and starts on another CPU than the caller's. */
int start_thread(pthread_t *thread, void *(*body)(void *), void *arg);

/* `thread` is below the count given to pool_run, and no two threads have the same one at once. */
typedef void pool_fn(void *task, int thread, int64_t item);

/* Says that a run begins (1) or ends (-1). Workers spin between its jobs whatever the spin time. */
void pool_count_run(int change);

/* Runs every item once, on up to `threads` threads of which the caller is one. Workers take on
 * `float_mode`. If the pool is busy, or no thread can be started, the caller does it all. */
void pool_run(pool_fn *fn, void *task, int64_t items, int threads, uint64_t float_mode);
