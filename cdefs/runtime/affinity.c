/* A new thread inherits its creator's CPUs, which an OpenMP runtime may have cut down to one. */
#define _GNU_SOURCE
#include "affinity.h"
#include "cpu.h"

#ifdef __linux__
#include <sched.h>
#include <stdatomic.h>

static _Atomic unsigned char is_worker_cpu[CPU_SETSIZE];

void primdnn_place_workers(const int *cpus, int count)
{
    unsigned char wanted[CPU_SETSIZE] = {0};
    for (int i = 0; i < count; i++)
        if (cpus[i] >= 0 && cpus[i] < CPU_SETSIZE)
            wanted[cpus[i]] = 1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        atomic_store_explicit(&is_worker_cpu[cpu], wanted[cpu], memory_order_relaxed);
}

void move_to_worker_cpus(void)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (atomic_load_explicit(&is_worker_cpu[cpu], memory_order_relaxed))
            CPU_SET(cpu, &set);
    if (CPU_COUNT(&set))
        sched_setaffinity(0, sizeof set, &set);
}

#else

void primdnn_place_workers(const int *cpus, int count)
{
    (void)cpus, (void)count;
}

void move_to_worker_cpus(void)
{
}

#endif
