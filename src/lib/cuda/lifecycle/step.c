#include "lib/cuda/lifecycle/step.h"

#include "ebbtide/cuda.h"
#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/device/thread_state.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/cuda/tracking/graph_capture.h"

void ebb_cuda_end_step_on(int device) {
    const ebb_gpu *g = ebb_the_cuda.active ? ebb_gpu_for_device(device) : NULL;
    if (g)
        ebb_gpu_thread_get()->step_gpus |= ebb_gpu_bit(device);
}

/* A thread that uses no GPU may be directing those that do; or it may be a worker like them, whose
 * steps are nothing to a GPU that has a thread of its own to mark it. */
static ebb_gpu_set marked_from_afar(const ebb_gpu_thread *t) {
    ebb_gpu_set marked = 0;
    EBB_EACH_GPU (g, ebb_the_cuda.open)
        if (g->step_thread == t || (!g->step_thread && g->active_since_step))
            marked |= ebb_gpu_bit(g->device);
    return marked;
}

ebb_gpu_set ebb_gpus_ending_step(void) {
    static _Atomic ebb_gpu_set ever_named;
    if (!ebb_the_cuda.active)
        return 0;
    ebb_gpu_thread *t = ebb_gpu_thread_get();
    ebb_gpu_set own = t->step_gpus ? t->step_gpus | (t->used_gpus & ~ever_named) : t->used_gpus;
    ever_named |= t->step_gpus;
    own &= ebb_the_cuda.open;
    t->step_gpus = t->used_gpus = 0;
    EBB_EACH_GPU (g, own)
        g->step_thread = t;
    return own ? own : marked_from_afar(t);
}

static bool pass_boundary(ebb_gpu *g) {
    if (!g->open || ebb_gpu_is_capturing(g, NULL))
        return false;
    EBB_EACH (block, g->blocks)
        if (block->size_bytes && !block->declared && ebb_the_cuda.framework)
            ebb_block_keep(g, block, EBB_NO_SWAP_UNNAMED);
    if (ebb_the_cuda.running)
        ebb_runtime_step(&g->runtime);
    g->step_count++;
    g->active_since_step = false;
    ebb_gpu_note_usage(g, !(g->step_count & (g->step_count - 1))); /* asking is slow */
    ebb_gpu_note_fault(g);
    return true;
}

/* A program that is killed loses the times that CUPTI has not handed over. But asking for them
 * wakes its thread and waits for it, which short steps would feel. */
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
    bool passed = false;
    EBB_EACH_GPU (g, gpus) {
        ebb_autoplan_poll(&g->autoplan, true);
        ebb_gpu_lock(g);
        passed |= pass_boundary(g);
        ebb_gpu_unlock(g);
    }
    if (passed && ebb_the_cuda.recording && ebb_the_cuda.interposed && is_flush_due())
        ebb_cupti_flush();
}
