#include "lib/cuda/lifecycle/autoplan_hooks.h"

#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/lifecycle/gpu_context.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/runtime/settings.h"

/* Leaving a plan waits and maps, which would spoil a capture. */
static bool lock(ebb_autoplan *pilot) {
    ebb_gpu *g = pilot->context;
    ebb_gpu_lock(g);
    if (g->open && !g->captures.count)
        return true;
    ebb_gpu_unlock(g);
    return false;
}

static void unlock(ebb_autoplan *pilot) {
    ebb_gpu_unlock(pilot->context);
}

static void take_begun(ebb_autoplan *pilot) {
    ebb_gpu_record_info(pilot->context);
}

static void record_block(ebb_autoplan *pilot, void *address, uint64_t size_bytes) {
    const ebb_gpu *g = pilot->context;
    const ebb_gpu_block *block = ebb_block_at(g, (uintptr_t)address);
    if (!block)
        return;
    ebb_record_device_alloc(g->device, block->address, size_bytes,
                            block->first_kernel_stream == EBB_NONE ? 0
                                                                   : block->first_kernel_stream);
    if (block->multi_stream)
        ebb_record_device_no_swap(g->device, block->address, EBB_NO_SWAP_STREAMS);
    if (block->kept || block->peer_accessed || block->swap_disabled)
        ebb_record_device_no_swap(g->device, block->address, EBB_NO_SWAP_UNNAMED);
    if (block->scan_recorded)
        ebb_record_device_no_swap(g->device, block->address, EBB_NO_SWAP_SCANNED);
    if (block->escape_recorded)
        ebb_record_device_no_swap(g->device, block->address, EBB_NO_SWAP_ESCAPED);
}

static void script_changed(ebb_autoplan *pilot) {
    ebb_gpu_note_plan(pilot->context, pilot->runtime->plan);
}

static void time_work(ebb_autoplan *pilot, bool on) {
    (void)pilot;
    (on ? ebb_cupti_start : ebb_cupti_stop)();
}

static void collect_times(ebb_autoplan *pilot) {
    ebb_gpu *g = pilot->context;
    if (pilot->waits && lock(pilot)) {
        ebb_context_guard visit = ebb_driver_enter(g->sync.context);
        ebb_sync_try_drain(&g->sync);
        ebb_driver_leave(visit);
        unlock(pilot);
    }
    ebb_cupti_flush();
}

void ebb_gpu_start_autoplan(ebb_gpu *g) {
    static const ebb_autoplan_hooks hooks = {lock,           unlock,    record_block, take_begun,
                                             script_changed, time_work, collect_times};
    ebb_autoplan_init(&g->autoplan, &g->runtime, &hooks, g, g->device,
                      ebb_settings_get()->planning == EBB_PLANNING_WAIT);
}
