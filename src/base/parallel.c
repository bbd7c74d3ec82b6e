#include "base/parallel.h"

#include "base/alloc.h"
#include "base/numbers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    void (*job)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
} batch;

static _Thread_local bool in_parallel_job;

size_t ebb_cores(void) {
    cpu_set_t allowed;
    if (in_parallel_job || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return 1;
    return (size_t)CPU_COUNT(&allowed);
}

static void run_jobs(batch *b) {
    for (size_t index; (index = atomic_fetch_add(&b->next, 1)) < b->count;)
        b->job(b->context, index);
}

static void *run_helper_thread(void *b) {
    in_parallel_job = true;
    run_jobs(b);
    return NULL;
}

void ebb_parallel(size_t count, void (*job)(void *context, size_t index), void *context) {
    batch b = {job, context, count, 0};
    size_t cores = ebb_cores(), wanted = EBB_MIN(count, cores), started = 0;
    pthread_t *helpers = EBB_NEW(pthread_t, wanted);
    while (started + 1 < wanted &&
           pthread_create(&helpers[started], NULL, run_helper_thread, &b) == 0)
        started++;
    bool was_in_job = in_parallel_job;
    in_parallel_job |= started > 0;
    run_jobs(&b);
    in_parallel_job = was_in_job;
    while (started)
        pthread_join(helpers[--started], NULL);
    free(helpers);
}
