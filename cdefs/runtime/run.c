/* Runs programs: lays out scratch, sets the floating-point mode and hands jobs to the pool. */
#include "machine.h"
#include "pool.h"
#include "runtime.h"
#include <stdatomic.h>
#include <string.h>

static atomic_int thread_limit;

/* Exported, because threadpoolctl recognises a library by a symbol. */
__attribute__((visibility("default"))) void primdnn_limit_threads(int threads)
{
    atomic_store_explicit(&thread_limit, threads, memory_order_relaxed);
}

int primdnn_thread_limit(void)
{
    return atomic_load_explicit(&thread_limit, memory_order_relaxed);
}

struct task {
    const struct job *job;
    struct context first_thread;
    int64_t local_bytes, first_item;
};

static void run_item(void *arg, int thread, int64_t item)
{
    const struct task *task = arg;
    struct context ctx = task->first_thread;
    ctx.local += (uintptr_t)(thread * task->local_bytes);
    task->job->run(task->job->params, &ctx, task->first_item + item);
}

/* Writes where the scratch is into `slots`. */
static void run_program(struct runner *runner, const struct program *program, uintptr_t *slots,
                        int most_threads, uint64_t float_mode)
{
    uintptr_t scratch = slots[SLOT_SHARED] ? slots[SLOT_SHARED] : runner->arena;
    slots[SLOT_SHARED] = (scratch + 63) & ~(uintptr_t)63;

    struct task task = {
        .first_thread = {slots, slots[SLOT_SHARED] + (uintptr_t)program->shared_bytes,
                         &runner->fault},
        .local_bytes = program->local_bytes,
    };
    int most = most_threads < runner->threads ? most_threads : runner->threads;
    int limit = primdnn_thread_limit();
    if (limit && limit < most)
        most = limit;
    for (int i = 0; i < program->job_count && !runner->fault.code; i++) {
        task.job = &program->jobs[i];
        int threads = task.job->threads < most ? task.job->threads : most;
        for (int64_t round = 0; round < task.job->rounds; round++) {
            task.first_item = round * task.job->items;
            pool_run(run_item, &task, task.job->items, threads, float_mode);
        }
        runner->faulty_job = i;
    }
}

static void run_step(struct runner *runner, const struct step *step, const uintptr_t *bases,
                     uint64_t float_mode)
{
    uintptr_t slots[step->program->slot_count];
    for (int i = 0; i < step->program->slot_count; i++)
        slots[i] = bases[step->slots[i].base] + (uintptr_t)step->slots[i].offset;
    run_program(runner, step->program, slots, step->threads, float_mode);
}

int primdnn_run_steps(struct runner *runner, const struct step *steps, int64_t count,
                      const uintptr_t *bases, double *seconds)
{
    uint64_t float_mode = float_mode_for(runner->flush_denormals);
    uint64_t callers_mode = swap_float_mode(float_mode);
    runner->fault.code = 0;
    pool_count_run(1);
    for (int64_t i = 0; i < count && !runner->fault.code; i++) {
        double start = seconds ? monotonic_seconds() : 0;
        run_step(runner, &steps[i], bases, float_mode);
        runner->faulty_step = i;
        if (seconds)
            seconds[i] = monotonic_seconds() - start;
    }
    pool_count_run(-1);
    swap_float_mode(callers_mode);
    return runner->fault.code != 0;
}

int primdnn_run(struct runner *runner, const struct program *program, const uintptr_t *addresses,
                int threads)
{
    uintptr_t slots[program->slot_count];
    memcpy(slots, addresses, sizeof slots);
    uint64_t float_mode = float_mode_for(runner->flush_denormals);
    uint64_t callers_mode = swap_float_mode(float_mode);
    runner->fault.code = 0;
    pool_count_run(1);
    run_program(runner, program, slots, threads, float_mode);
    pool_count_run(-1);
    swap_float_mode(callers_mode);
    return runner->fault.code != 0;
}
