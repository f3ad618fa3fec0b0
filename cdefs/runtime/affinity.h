#pragma once

/* Moves the calling thread to the CPUs that `primdnn_place_workers` named, if it was called. */
void move_to_worker_cpus(void);
