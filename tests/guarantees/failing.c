/* Preloaded into a process, this makes one chosen allocation or thread creation fail. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

/* Each counts calls down, and the one that finds it at 1 fails. */
atomic_long allocations_left, threads_left;
atomic_long threads_forbidden;

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

/* Smaller blocks are the interpreter's own objects. */
static int allocation_fails(size_t bytes)
{
    if (bytes < 1024 || allocations_left-- != 1)
        return 0;
    errno = ENOMEM;
    return 1;
}

void *malloc(size_t bytes)
{
    return allocation_fails(bytes) ? NULL : __libc_malloc(bytes);
}

void *calloc(size_t count, size_t bytes)
{
    return allocation_fails(count * bytes) ? NULL : __libc_calloc(count, bytes);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg)
{
    if (threads_left-- == 1 || threads_forbidden)
        return EAGAIN;
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    return create(thread, attr, run, arg);
}
