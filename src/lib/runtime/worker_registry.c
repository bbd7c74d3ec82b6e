#include "lib/runtime/worker_registry.h"

#include "lib/runtime/vacate.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

int ebb_own_tid(void) {
    static _Thread_local int thread __attribute__((tls_model("initial-exec")));
    return thread ? thread : (thread = gettid());
}

/* Threads exit without notice. Returns whether one of them was on plan. */
static bool remove_exited(ebb_runtime *r) {
    int saved_errno = errno;
    bool freed = false;
    EBB_EACH (each, r->workers) {
        ebb_worker *w = *each;
        if (!w->thread || tgkill(getpid(), w->thread, 0) == 0 || errno != ESRCH)
            continue;
        freed |= w->on_plan;
        ebb_worker_clear(w);
        *w = (ebb_worker){0};
    }
    errno = saved_errno;
    return freed;
}

ebb_worker *ebb_find_thread_worker(ebb_runtime *r) {
    int thread = ebb_own_tid();
    EBB_EACH (w, r->workers)
        if ((*w)->thread == thread)
            return *w;
    remove_exited(r);
    size_t index = 1;
    while (index < r->workers.count && r->workers.at[index]->thread)
        index++;
    if (index == r->workers.count)
        EBB_PUSH(r->workers, EBB_NEW(ebb_worker, 1));
    ebb_worker *w = r->workers.at[index];
    w->thread = thread;
    ebb_worker_prepare(r, w);
    return w;
}

void ebb_workers_share_block(ebb_runtime *r, const ebb_worker *worker, uint64_t offset_bytes) {
    ebb_heap_block *block = ebb_heap_find(&r->heap, offset_bytes);
    for (size_t i = 0; !block && i < r->workers.count; i++) {
        ebb_worker *other = r->workers.at[i];
        if (other == worker || !other->on_plan ||
            !ebb_arena_contains(&other->executor.arena, offset_bytes))
            continue;
        ebb_worker_detach(r, other, "one training thread's block was used by another thread");
        block = ebb_heap_find(&r->heap, offset_bytes);
    }
    if (block && block->thread != worker->thread)
        block->thread = 0;
}

bool ebb_workers_make_room(ebb_runtime *r, ebb_worker *worker) {
    if (r->threaded && remove_exited(r))
        return true;
    for (size_t i = 0; !worker->on_plan && i < r->workers.count; i++)
        worker = r->workers.at[i];
    if (!worker->on_plan)
        return false;
    if (ebb_executor_vacate_any(&worker->executor))
        return true;
    ebb_worker_detach(r, worker, "an op needed more unplanned memory than the plan leaves free");
    return true;
}
