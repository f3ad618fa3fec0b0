#pragma once
#include <pthread.h>

/* Moves a thread to the CPUs that `primdnn_place_workers` named, if it was called. */
void move_to_worker_cpus(pthread_t thread);

/* The CPU that runs this thread, or -1 if that is unknown. */
int current_cpu(void);

/* The CPUs that a thread could use before `keep_off_cpu` took one away. */
struct saved_cpus {
    int is_saved;
    unsigned long set[16];
};

/* Does nothing if the thread has no other CPU, or if `saved` is in use. */
void keep_off_cpu(pthread_t thread, int cpu, struct saved_cpus *saved);

/* Undoes `keep_off_cpu`. A thread that is awake stays where it is. */
void restore_cpus(pthread_t thread, struct saved_cpus *saved);

/* For a thread that is awake. It is free to come back. */
static inline void move_off_cpu(pthread_t thread, int cpu)
{
    struct saved_cpus saved = {0};
    keep_off_cpu(thread, cpu, &saved);
    restore_cpus(thread, &saved);
}
