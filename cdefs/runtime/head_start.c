#include "head_start.h"
#include "machine.h"
#include "pool.h"
#include <sched.h>
#include <unistd.h>

_Static_assert(sizeof(pthread_t) <= sizeof(uintptr_t), "a thread's handle must fit its field");

/* cffi cannot declare atomic fields, so they are plain ones that are used through the builtins. */
static void *run_offered(void *arg)
{
    struct head_start *head = arg;
    while (!__atomic_load_n(&head->is_closed, __ATOMIC_RELAXED)) {
        if (head->finished == __atomic_load_n(&head->offered, __ATOMIC_ACQUIRE)) {
            for (int i = 0; i < 64; i++)
                spin_hint();
            sched_yield();
        } else if (primdnn_run_steps(&head->runner, &head->steps[head->finished], 1, head->bases,
                                     NULL)) {
            break;
        } else {
            head->finished++;
        }
    }
    return NULL;
}

void primdnn_begin_head_start(struct head_start *head)
{
    pthread_t thread;
    if (!start_thread(&thread, run_offered, head)) {
        head->thread = (uintptr_t)thread;
        head->process = getpid();
    }
}

void primdnn_offer_step(struct head_start *head)
{
    __atomic_fetch_add(&head->offered, 1, __ATOMIC_RELEASE);
}

int64_t primdnn_end_head_start(struct head_start *head)
{
    __atomic_store_n(&head->is_closed, 1, __ATOMIC_RELAXED);
    /* A forked child does not have the thread. */
    if (head->process == getpid())
        pthread_join((pthread_t)head->thread, NULL);
    head->process = 0;
    return head->finished;
}
