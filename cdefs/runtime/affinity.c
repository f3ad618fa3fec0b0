/* A new thread inherits its creator's CPUs, which an OpenMP runtime may have cut down to one. */
#define _GNU_SOURCE
#include "affinity.h"
#include "cpu.h"

#ifdef __linux__
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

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

void move_to_worker_cpus(pthread_t thread)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (atomic_load_explicit(&is_worker_cpu[cpu], memory_order_relaxed))
            CPU_SET(cpu, &set);
    if (CPU_COUNT(&set))
        pthread_setaffinity_np(thread, sizeof set, &set);
}

int current_cpu(void)
{
    return sched_getcpu();
}

_Static_assert(sizeof(cpu_set_t) <= sizeof((struct saved_cpus){0}.set), "a set must fit");

void keep_off_cpu(pthread_t thread, int cpu, struct saved_cpus *saved)
{
    cpu_set_t set;
    if (saved->is_saved || cpu < 0 || cpu >= CPU_SETSIZE ||
        pthread_getaffinity_np(thread, sizeof set, &set) || !CPU_ISSET(cpu, &set))
        return;
    memcpy(saved->set, &set, sizeof set);
    CPU_CLR(cpu, &set);
    saved->is_saved = CPU_COUNT(&set) && !pthread_setaffinity_np(thread, sizeof set, &set);
}

void restore_cpus(pthread_t thread, struct saved_cpus *saved)
{
    if (saved->is_saved)
        pthread_setaffinity_np(thread, sizeof(cpu_set_t), (const cpu_set_t *)saved->set);
    saved->is_saved = 0;
}

#else

int current_cpu(void)
{
    return -1;
}

void keep_off_cpu(pthread_t thread, int cpu, struct saved_cpus *saved)
{
    (void)thread, (void)cpu, (void)saved;
}

void restore_cpus(pthread_t thread, struct saved_cpus *saved)
{
    (void)thread, (void)saved;
}

void primdnn_place_workers(const int *cpus, int count)
{
    (void)cpus, (void)count;
}

void move_to_worker_cpus(pthread_t thread)
{
    (void)thread;
}

#endif
