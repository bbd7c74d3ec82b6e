#include "lib/cuda/lifecycle/autoplan_hooks.h"

#include "lib/cuda/backend/backend.h"
#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/device/gpu_stats.h"
#include "lib/cuda/streams/host_wait.h"
#include "lib/runtime/settings.h"

/* Changing the plan waits and maps, which would invalidate a graph capture. */
static bool lock(ebb_autoplan *autoplan) {
    ebb_gpu *g = autoplan->context;
    ebb_gpu_lock(g);
    if (g->open && !g->captures.count)
        return true;
    ebb_gpu_unlock(g);
    return false;
}

static void unlock(ebb_autoplan *autoplan) {
    ebb_gpu_unlock(autoplan->context);
}

static void recording_begun(ebb_autoplan *autoplan) {
    ebb_gpu_record_info(autoplan->context);
}

static void record_block(ebb_autoplan *autoplan, void *address, uint64_t size_bytes) {
    ebb_gpu *g = autoplan->context;
    const ebb_session *s = ebb_gpu_session(g);
    const ebb_gpu_block *block = ebb_block_at(g, (uintptr_t)address);
    if (!block || block->for_replays)
        return;
    ebb_session_record_alloc(s, block->address, size_bytes,
                             block->first_kernel_stream == EBB_NONE ? 0
                                                                    : block->first_kernel_stream);
    if (block->multi_stream)
        ebb_session_record_no_swap(s, block->address, EBB_NO_SWAP_STREAMS);
    if (block->kept || block->peer_accessed || block->swap_disabled)
        ebb_session_record_no_swap(s, block->address, EBB_NO_SWAP_UNNAMED);
    if (block->scan_recorded)
        ebb_session_record_no_swap(s, block->address, EBB_NO_SWAP_SCANNED);
    if (block->escape_recorded)
        ebb_session_record_no_swap(s, block->address, EBB_NO_SWAP_ESCAPED);
}

static void plan_changed(ebb_autoplan *autoplan) {
    ebb_gpu_note_plan(autoplan->context, autoplan->runtime->plan);
}

static void time_work(ebb_autoplan *autoplan, bool on) {
    (void)autoplan;
    (on ? ebb_cupti_start : ebb_cupti_stop)();
}

static void collect_times(ebb_autoplan *autoplan) {
    ebb_gpu *g = autoplan->context;
    if (autoplan->waits && lock(autoplan)) {
        ebb_context_guard guard = ebb_driver_enter(g->sync.context);
        ebb_sync_try_drain(&g->sync);
        ebb_driver_leave(guard);
        unlock(autoplan);
    }
    ebb_cupti_flush();
}

void ebb_gpu_start_autoplan(ebb_gpu *g) {
    static const ebb_autoplan_hooks hooks = {lock,         unlock,    record_block, recording_begun,
                                             plan_changed, time_work, collect_times};
    ebb_autoplan_init(&g->session.autoplan, &g->session.runtime, &hooks, g, g->device,
                      ebb_settings_get()->planning == EBB_PLANNING_WAIT);
}
