/* Runs the first steps of a schedule on another thread, while Python still plans the rest. */
#pragma once
#include "runtime.h"

/* The caller fills in the first three fields, and keeps all that they point to alive. */
struct head_start {
    struct runner runner;
    const struct step *steps;
    const uintptr_t *bases;
    int64_t offered, finished, process;
    int is_closed;
    uintptr_t thread;
};

/* If no thread can be started, no step is run. */
void primdnn_begin_head_start(struct head_start *head);
/* The next of `steps` is ready. */
void primdnn_offer_step(struct head_start *head);
/* Waits for the step that is running, and returns how many have finished without a fault. Calling
 * it again does no harm. */
int64_t primdnn_end_head_start(struct head_start *head);
