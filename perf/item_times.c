/* Runs a schedule on one thread, and times every item. perf/simulate.py builds and calls it. */
#include "runtime.h"
#include "runtime/machine.h"

/* `seconds` gets an entry for each item of each round of each job, in order. */
int time_items(uintptr_t scratch, const struct step *steps, int64_t count, const uintptr_t *bases,
               double *seconds)
{
    struct fault fault = {0};
    for (const struct step *step = steps; step < steps + count; step++) {
        const struct program *program = step->program;
        uintptr_t slots[program->slot_count];
        for (int i = 0; i < program->slot_count; i++)
            slots[i] = bases[step->slots[i].base] + (uintptr_t)step->slots[i].offset;
        slots[SLOT_SHARED] = scratch;
        struct context ctx = {slots, scratch + (uintptr_t)program->shared_bytes, &fault};
        for (const struct job *job = program->jobs; job < program->jobs + program->job_count;
             job++) {
            double start = monotonic_seconds();
            for (int64_t item = 0; item < job->items * job->rounds; item++) {
                job->run(job->params, &ctx, item);
                double end = monotonic_seconds();
                *seconds++ = end - start;
                start = end;
            }
            if (fault.code)
                return 1;
        }
    }
    return 0;
}
