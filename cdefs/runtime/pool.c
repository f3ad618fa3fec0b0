/* One pool for the process. Each thread starts on its own contiguous share of the items, which
 * keeps neighbouring data in one cache from job to job, and then takes from the far end of the
 * others' shares. Nobody waits for a worker that has not joined the job.
 *
 * Linux may put a worker on the caller's CPU, and leave it there for half a second while other CPUs
 * idle. So a worker is kept off that CPU as it wakes, and moves away if it finds itself there. */
#include "pool.h"
#include "affinity.h"
#include "machine.h"
#include "runtime.h"
#include "spin.h"
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

/* Long enough to bridge the Python between two executions. */
#define SPIN_SECONDS 500e-6
static _Atomic double spin_seconds = SPIN_SECONDS;
/* The least time between two moves of one worker. */
static const double MOVE_SECONDS = 2e-3;

/* `gate` holds the job's serial number, its thread count, whether workers may still join, and how
 * many are inside. */
enum { INSIDE_MASK = 0x7ff, OPEN = 0x800, THREADS_SHIFT = 12, SERIAL_SHIFT = 24 };
_Static_assert((int)MAX_THREADS <= (int)INSIDE_MASK, "thread counts must fit their fields");

struct share {
    _Alignas(128) _Atomic int64_t unclaimed;
    _Atomic int64_t end;
    int64_t next;
};

struct worker {
    _Alignas(128) _Atomic int asleep;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    pthread_t thread;
    struct saved_cpus cpus;
};

static struct {
    _Alignas(128) _Atomic uint64_t gate;
    pool_fn *fn;
    void *task;
    uint64_t float_mode;
    _Atomic int callers_cpu;
    _Alignas(128) _Atomic int taken;
    int started;
    _Alignas(128) _Atomic int runs;
} pool;

static struct share shares[MAX_THREADS];
static struct worker workers[MAX_THREADS];

static int gate_threads(uint64_t gate)
{
    return (int)(gate >> THREADS_SHIFT & INSIDE_MASK);
}

static int claim(struct share *share)
{
    return atomic_load_explicit(&share->unclaimed, memory_order_relaxed) > 0 &&
           atomic_fetch_sub_explicit(&share->unclaimed, 1, memory_order_relaxed) > 0;
}

static void run_items(int self, int threads)
{
    pool_fn *fn = pool.fn;
    void *task = pool.task;
    while (claim(&shares[self]))
        fn(task, self, shares[self].next++);
    for (int i = 1; i < threads; i++) {
        struct share *other = &shares[(self + i) % threads];
        while (claim(other))
            fn(task, self, atomic_fetch_sub_explicit(&other->end, 1, memory_order_relaxed) - 1);
    }
}

static int invites(uint64_t gate, int self, uint64_t last_serial)
{
    return gate >> SERIAL_SHIFT != last_serial && self < gate_threads(gate);
}

/* Moving is tried only now and then, since there may be nowhere better to go. */
static void leave_callers_cpu(double *next_try)
{
    int cpu = current_cpu();
    if (cpu < 0 || cpu != atomic_load_explicit(&pool.callers_cpu, memory_order_relaxed) ||
        monotonic_seconds() < *next_try)
        return;
    move_off_cpu(pthread_self(), cpu);
    *next_try = monotonic_seconds() + MOVE_SECONDS;
}

double primdnn_set_spin_time(double seconds)
{
    return atomic_exchange_explicit(&spin_seconds, seconds, memory_order_relaxed);
}

void pool_count_run(int change)
{
    atomic_fetch_add_explicit(&pool.runs, change, memory_order_relaxed);
}

static int keeps_spinning(double idle_seconds)
{
    return idle_seconds < atomic_load_explicit(&spin_seconds, memory_order_relaxed) ||
           (idle_seconds < SPIN_SECONDS && atomic_load_explicit(&pool.runs, memory_order_relaxed));
}

static uint64_t await_job(int self, uint64_t last_serial)
{
    uint64_t gate;
    double start = monotonic_seconds();
    do {
        for (int i = 0; i < 256; i++) {
            gate = atomic_load_explicit(&pool.gate, memory_order_relaxed);
            if (invites(gate, self, last_serial))
                return gate;
            spin_hint();
        }
        sched_yield();
    } while (keeps_spinning(monotonic_seconds() - start));

    /* Sequential consistency: either this sees the new gate, or the caller sees `asleep`. */
    struct worker *me = &workers[self];
    pthread_mutex_lock(&me->mutex);
    for (;;) {
        atomic_store_explicit(&me->asleep, 1, memory_order_seq_cst);
        gate = atomic_load_explicit(&pool.gate, memory_order_seq_cst);
        if (invites(gate, self, last_serial))
            break;
        pthread_cond_wait(&me->wake, &me->mutex);
        restore_cpus(pthread_self(), &me->cpus);
    }
    atomic_store_explicit(&me->asleep, 0, memory_order_relaxed);
    pthread_mutex_unlock(&me->mutex);
    return gate;
}

static void *worker_main(void *arg)
{
    int self = (int)(intptr_t)arg;
    /* It may not change its own CPUs until its creator has finished setting them. */
    pthread_mutex_lock(&workers[self].mutex);
    pthread_mutex_unlock(&workers[self].mutex);
    double next_move = 0;
    for (uint64_t serial = 0;;) {
        uint64_t gate = await_job(self, serial);
        serial = gate >> SERIAL_SHIFT;
        leave_callers_cpu(&next_move);
        while (gate >> SERIAL_SHIFT == serial && (gate & OPEN))
            if (atomic_compare_exchange_weak_explicit(&pool.gate, &gate, gate + 1,
                                                      memory_order_acquire, memory_order_relaxed)) {
                swap_float_mode(pool.float_mode);
                run_items(self, gate_threads(gate));
                atomic_fetch_sub_explicit(&pool.gate, 1, memory_order_release);
                break;
            }
    }
    return NULL;
}

/* Threads do not survive a fork, so the child starts with an idle, empty pool. */
static void forget_workers(void)
{
    pool.started = 0;
    atomic_store_explicit(&pool.runs, 0, memory_order_relaxed);
    atomic_store_explicit(&pool.gate, 0, memory_order_relaxed);
    atomic_store_explicit(&pool.taken, 0, memory_order_relaxed);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_workers);
}

int start_thread(pthread_t *thread, void *(*body)(void *), void *arg)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_attr_t attr;
    if (pthread_attr_init(&attr))
        return 1;
    pthread_attr_setstacksize(&attr, 1 << 20);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int failed = pthread_create(thread, &attr, body, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attr);
    if (!failed) {
        move_to_worker_cpus(*thread);
        move_off_cpu(*thread, current_cpu());
    }
    return failed;
}

/* Returns how many of `threads` exist. */
static int start_workers(int threads)
{
    if (pool.started + 1 >= threads)
        return threads;
    for (intptr_t i = pool.started + 1; i < threads; i++) {
        workers[i].cpus.is_saved = 0;
        atomic_store_explicit(&workers[i].asleep, 0, memory_order_relaxed);
        if (pthread_mutex_init(&workers[i].mutex, NULL) ||
            pthread_cond_init(&workers[i].wake, NULL))
            break;
        pthread_mutex_lock(&workers[i].mutex);
        int failed = start_thread(&workers[i].thread, worker_main, (void *)i);
        pthread_mutex_unlock(&workers[i].mutex);
        if (failed)
            break;
        pthread_detach(workers[i].thread);
        pool.started++;
    }
    return pool.started + 1;
}

static void open_gate(int threads)
{
    uint64_t serial = (atomic_load_explicit(&pool.gate, memory_order_relaxed) >> SERIAL_SHIFT) + 1;
    atomic_store_explicit(&pool.gate,
                          serial << SERIAL_SHIFT | (uint64_t)threads << THREADS_SHIFT | OPEN,
                          memory_order_seq_cst);
    for (struct worker *w = &workers[1]; w < &workers[threads]; w++)
        if (atomic_load_explicit(&w->asleep, memory_order_seq_cst)) {
            pthread_mutex_lock(&w->mutex);
            if (atomic_exchange_explicit(&w->asleep, 0, memory_order_relaxed))
                keep_off_cpu(w->thread, current_cpu(), &w->cpus);
            pthread_mutex_unlock(&w->mutex);
            pthread_cond_signal(&w->wake);
        }
}

static void close_gate(void)
{
    atomic_fetch_and_explicit(&pool.gate, ~(uint64_t)OPEN, memory_order_relaxed);
    for (unsigned spins = 1; atomic_load_explicit(&pool.gate, memory_order_acquire) & INSIDE_MASK;
         spins++)
        if (spins % 256)
            spin_hint();
        else
            sched_yield();
}

void pool_run(pool_fn *fn, void *task, int64_t items, int threads, uint64_t float_mode)
{
    if (threads < 2 || atomic_exchange_explicit(&pool.taken, 1, memory_order_acquire)) {
        for (int64_t item = 0; item < items; item++)
            fn(task, 0, item);
        return;
    }
    threads = start_workers(threads);
    atomic_store_explicit(&pool.callers_cpu, current_cpu(), memory_order_relaxed);
    pool.fn = fn;
    pool.task = task;
    pool.float_mode = float_mode;
    for (int64_t t = 0, first = 0; t < threads; t++) {
        int64_t count = items / threads + (t < items % threads);
        shares[t].next = first;
        first += count;
        atomic_store_explicit(&shares[t].end, first, memory_order_relaxed);
        atomic_store_explicit(&shares[t].unclaimed, count, memory_order_relaxed);
    }
    open_gate(threads);
    run_items(0, threads);
    close_gate();
    atomic_store_explicit(&pool.taken, 0, memory_order_release);
}
