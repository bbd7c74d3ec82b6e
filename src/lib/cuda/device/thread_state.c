#include "lib/cuda/device/thread_state.h"

_Thread_local ebb_gpu_thread *ebb_the_gpu_thread __attribute__((tls_model("initial-exec")));

_Thread_local bool ebb_in_collective, ebb_collective_declares_buffers;

static pthread_key_t key;

static void free_thread(ebb_gpu_thread *t) {
    EBB_EACH_GPU (g, EBB_ALL_GPUS) {
        ebb_gpu_thread *step_thread = t;
        atomic_compare_exchange_strong(&g->step_thread, &step_thread, NULL);
        free(t->ops[g->device].entries.at);
        free(t->ops[g->device].used.at);
    }
    ebb_kernel_cache_clear(&t->kernels);
    free(t->kernels.all.at);
    free(t->candidates.at);
    free(t->hits.at);
    free(t->accesses.at);
    free(t);
}

static void release(void *ended) {
    ebb_the_gpu_thread = NULL;
    for (ebb_gpu_thread *t = ended, *next; t; t = next) {
        next = t->for_replays;
        free_thread(t);
    }
}

static void make_key(void) {
    pthread_key_create(&key, release);
}

ebb_gpu_thread *ebb_gpu_thread_create(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    ebb_the_gpu_thread = EBB_NEW(ebb_gpu_thread, 1);
    pthread_setspecific(key, ebb_the_gpu_thread);
    return ebb_the_gpu_thread;
}

ebb_gpu_thread *ebb_gpu_thread_for_replays(ebb_gpu_thread *t) {
    if (!t->for_replays)
        t->for_replays = EBB_NEW(ebb_gpu_thread, 1);
    return t->for_replays;
}
