/* What Python asks of the machine, beyond its instruction sets. */
#pragma once
#include <stdint.h>

/* One core's share of the second-level cache, where only a system call tells it; otherwise 0. */
int64_t primdnn_l2_bytes(void);

/* Workers that start from now on run on these CPUs, and not on those of the thread that starts
 * them. Only Linux has affinities. */
void primdnn_place_workers(const int *cpus, int count);
