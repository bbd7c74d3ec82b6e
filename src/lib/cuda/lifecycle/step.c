/* Ending a training step on the GPUs. Each GPU has its own steps, so this also decides which GPUs
 * an ebb_step call applies to. */
#include "ebbtide/cuda.h"
#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/device/gpu_stats.h"
#include "lib/cuda/device/thread_state.h"
#include "lib/cuda/entry_points.h"
#include "lib/cuda/replay/originals.h"
#include "lib/cuda/tracking/graph_capture.h"
#include "lib/cuda/tracking/no_swap.h"

void ebb_cuda_end_step_on(int device) {
    const ebb_gpu *g = ebb_cuda_is_active() ? ebb_gpu_for_device(device) : NULL;
    if (g)
        ebb_gpu_thread_get()->step_gpus |= ebb_gpu_bit(device);
}

/* For a thread that used no GPU. It may be coordinating the threads that do, or be a worker like
 * them. So its steps apply only to GPUs on which no other thread ends steps. */
static ebb_gpu_set gpus_without_step_thread(const ebb_gpu_thread *t) {
    ebb_gpu_set gpus = 0;
    EBB_EACH_GPU (g, ebb_the_cuda.open)
        if (g->step_thread == t || (!g->step_thread && g->active_since_step))
            gpus |= ebb_gpu_bit(g->device);
    return gpus;
}

ebb_gpu_set ebb_gpus_ending_step(void) {
    static _Atomic ebb_gpu_set ever_named;
    if (!ebb_cuda_is_active())
        return 0;
    ebb_gpu_thread *t = ebb_gpu_thread_get();
    ebb_gpu_set own = t->step_gpus ? t->step_gpus | (t->used_gpus & ~ever_named) : t->used_gpus;
    ever_named |= t->step_gpus;
    own &= ebb_the_cuda.open;
    t->step_gpus = t->used_gpus = 0;
    EBB_EACH_GPU (g, own)
        g->step_thread = t;
    return own ? own : gpus_without_step_thread(t);
}

/* Once a thread that uses the GPU ends a step, the earlier marks of one that does not turn out to
 * have split that step. So the plan was not to blame for failing at them. */
static void note_step_thread(ebb_gpu *g) {
    if (g->coordinated && g->step_thread && g->session.has_runtime)
        ebb_runtime_end_backoff(&g->session.runtime);
    g->coordinated = !g->step_thread;
}

static bool end_step(ebb_gpu *g) {
    if (!g->open || ebb_gpu_is_capturing(g, NULL))
        return false;
    EBB_EACH (block, g->blocks)
        if (block->size_bytes && !block->declared && ebb_the_cuda.framework)
            ebb_block_keep(g, block, EBB_NO_SWAP_UNNAMED);
    note_step_thread(g);
    ebb_session_step(ebb_gpu_session(g));
    g->step_count++;
    g->active_since_step = false;
    ebb_gpu_note_usage(g, !(g->step_count & (g->step_count - 1))); /* querying the driver is slow */
    ebb_gpu_note_fault(g);
    return true;
}

static void end_rebuilds(ebb_gpu *g) {
    ebb_gpu_lock(g);
    if (g->recomputes && !ebb_gpu_is_capturing(g, NULL))
        ebb_session_before_step(ebb_gpu_session(g));
    if (g->recomputes && !g->captures.count)
        ebb_originals_free_pinned(g);
    ebb_gpu_unlock(g);
}

/* A killed program loses the records that CUPTI has not delivered. But a flush wakes CUPTI's thread
 * and waits for it, which would slow short steps. */
static bool is_flush_due(void) {
    enum { FIRST_FLUSHES = 8, FLUSH_INTERVAL_NS = 50000000 };
    static _Atomic int64_t flushed_ns, flushes;
    int64_t now_ns = ebb_now_ns();
    if (flushes >= FIRST_FLUSHES && now_ns - flushed_ns < FLUSH_INTERVAL_NS)
        return false;
    flushes++;
    flushed_ns = now_ns;
    return true;
}

void ebb_gpus_step(ebb_gpu_set gpus) {
    bool ended = false;
    EBB_EACH_GPU (g, gpus) {
        end_rebuilds(g);
        ebb_session_poll_autoplan(ebb_gpu_session(g), true);
        ebb_gpu_lock(g);
        ended |= end_step(g);
        ebb_gpu_unlock(g);
    }
    if (ended && ebb_cuda_uses_cupti() && is_flush_due())
        ebb_cupti_flush();
}
