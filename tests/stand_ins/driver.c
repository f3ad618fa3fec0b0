/* Runs programs for a test process that cannot run these kernels itself. It first prints its
 * function tables. Then it reads programs and their buffers from stdin, and answers with the
 * runner, which holds any fault, and the buffers as the run left them. client.py is the other end.
 */
#include "runtime.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(1);
    }
}

static void receive(void *to, int64_t bytes)
{
    require(fread(to, 1, (size_t)bytes, stdin) == (size_t)bytes, "reading a request");
}

static int64_t next_number(void)
{
    int64_t number;
    receive(&number, sizeof number);
    return number;
}

/* Bytes between two guard pages, at the same place in a page as the test's own buffer. */
struct region {
    char *mapping, *data;
    int64_t mapped, bytes;
};

static struct region guarded(int64_t address, int64_t bytes)
{
    int64_t page = sysconf(_SC_PAGESIZE), lead = address & (page - 1);
    int64_t inside = (lead + bytes + page - 1) / page * page;
    struct region r = {.mapped = inside + 2 * page, .bytes = bytes};
    r.mapping = mmap(NULL, (size_t)r.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(r.mapping != MAP_FAILED, "mmap");
    require(!inside || !mprotect(r.mapping + page, (size_t)inside, PROT_READ | PROT_WRITE),
            "mprotect");
    r.data = r.mapping + page + lead;
    return r;
}

static void print_tables(void)
{
    for (const struct kernel_table *const *table = primdnn_tables(); *table; table++) {
        const struct kernel_table *t = *table;
        printf("table,%s,%s,%s,%d,%d,%d,%d,%d\n", t->isa, t->features, t->extends,
               !*t->features || primdnn_cpu_has(t->features), t->shape.vlen, t->shape.tile_rows,
               t->shape.tile_vectors, t->shape.int8_source);
        for (const struct kernel *k = t->kernels; k->name; k++)
            printf("kernel,%s,%s,%zu\n", k->name, k->params, (size_t)k->run);
    }
    puts("end");
}

/* A job's parameters, followed in the same block by the tables that they point to. */
static void *receive_params(void)
{
    int64_t bytes = next_number(), end = (bytes + 15) / 16 * 16;
    char *params = malloc((size_t)end);
    receive(params, bytes);
    int64_t count = next_number(), fields[count + 1], starts[count + 1];
    for (int64_t i = 0; i < count; i++) {
        fields[i] = next_number();
        bytes = next_number();
        starts[i] = end;
        end += (bytes + 15) / 16 * 16;
        params = realloc(params, (size_t)end);
        receive(params + starts[i], bytes);
    }
    for (int64_t i = 0; i < count; i++)
        *(char **)(params + fields[i]) = params + starts[i];
    return params;
}

static void serve(int threads)
{
    struct runner runner = {.threads = threads, .flush_denormals = (int)next_number()};
    struct program program;
    receive(&program, sizeof program);
    struct job jobs[program.job_count + 1];
    receive(jobs, program.job_count * (int64_t)sizeof *jobs);
    program.jobs = jobs;
    int busiest = 1;
    for (int i = 0; i < program.job_count; i++) {
        jobs[i].params = receive_params();
        busiest = jobs[i].threads > busiest ? jobs[i].threads : busiest;
    }

    int64_t count = next_number();
    struct region regions[count + 1];
    for (int64_t i = 0; i < count; i++) {
        int64_t address = next_number();
        regions[i] = guarded(address, next_number());
        receive(regions[i].data, regions[i].bytes);
    }
    uintptr_t slots[program.slot_count];
    memset(slots, 0, sizeof slots);
    for (int slot = SLOT_FIRST_ARGUMENT; slot < program.slot_count; slot++) {
        const char *data = regions[next_number()].data;
        slots[slot] = (uintptr_t)data + (uintptr_t)next_number();
    }
    int64_t scratch =
        program.shared_bytes + program.local_bytes * (threads < busiest ? threads : busiest);
    regions[count] = guarded(-scratch, scratch);
    runner.arena = (uintptr_t)memset(regions[count].data, 0xff, (size_t)scratch);

    primdnn_run(&runner, &program, slots, threads);

    fwrite(&runner, sizeof runner, 1, stdout);
    for (int64_t i = 0; i < count; i++)
        fwrite(regions[i].data, 1, (size_t)regions[i].bytes, stdout);
    for (int64_t i = 0; i <= count; i++)
        munmap(regions[i].mapping, (size_t)regions[i].mapped);
    for (int i = 0; i < program.job_count; i++)
        free((void *)jobs[i].params);
}

int main(void)
{
    print_tables();
    int64_t threads;
    while (!fflush(stdout) && fread(&threads, sizeof threads, 1, stdin) == 1)
        serve((int)threads);
    return 0;
}
