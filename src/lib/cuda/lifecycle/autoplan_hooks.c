#include "lib/cuda/lifecycle/autoplan_hooks.h"

#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/lifecycle/gpu_context.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/runtime/settings.h"

/* Leaving a plan waits and maps, which would spoil a capture. */
static bool lock(ebb_pilot *pilot) {
    ebb_gpu *g = pilot->context;
    ebb_gpu_lock(g);
    if (g->open && !g->captures.count)
        return true;
    ebb_gpu_unlock(g);
    return false;
}

static void unlock(ebb_pilot *pilot) {
    ebb_gpu_unlock(pilot->context);
}

static void take_begun(ebb_pilot *pilot) {
    ebb_gpu_introduce(pilot->context);
}

static void record_block(ebb_pilot *pilot, void *address, uint64_t size_bytes) {
    const ebb_gpu *g = pilot->context;
    const ebb_gpu_block *block = ebb_block_at(g, (uintptr_t)address);
    if (!block)
        return;
    ebb_record_device_alloc(g->device, block->address, size_bytes,
                            block->worked_on == EBB_NONE ? 0 : block->worked_on);
    if (block->shared)
        ebb_record_device_hold(g->device, block->address, EBB_HOLD_STREAMS);
    if (block->kept || block->visited || block->anchored)
        ebb_record_device_hold(g->device, block->address, EBB_HOLD_UNNAMED);
    if (block->scan_recorded)
        ebb_record_device_hold(g->device, block->address, EBB_HOLD_SCANNED);
    if (block->escape_recorded)
        ebb_record_device_hold(g->device, block->address, EBB_HOLD_ESCAPED);
}

static void script_changed(ebb_pilot *pilot) {
    ebb_gpu_note_script(pilot->context, pilot->runtime->script);
}

static void time_work(ebb_pilot *pilot, bool on) {
    (void)pilot;
    (on ? ebb_activity_start : ebb_activity_stop)();
}

static void collect_times(ebb_pilot *pilot) {
    ebb_gpu *g = pilot->context;
    if (pilot->waits && lock(pilot)) {
        ebb_visit visit = ebb_driver_enter(g->order.context);
        ebb_order_settle(&g->order);
        ebb_driver_leave(visit);
        unlock(pilot);
    }
    ebb_activity_flush();
}

void ebb_gpu_start_pilot(ebb_gpu *g) {
    static const ebb_pilot_hooks hooks = {lock,           unlock,    record_block, take_begun,
                                          script_changed, time_work, collect_times};
    ebb_pilot_init(&g->pilot, &g->runtime, &hooks, g, g->device,
                   ebb_settings_get()->planning == EBB_PLANNING_WAIT);
}
