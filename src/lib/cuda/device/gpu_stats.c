#include "lib/cuda/device/gpu_stats.h"

#include <stdio.h>

void ebb_gpu_record_info(const ebb_gpu *g) {
    ebb_record_device_info(g->device, g->name, g->granularity_bytes, &g->link);
}

void ebb_gpu_note_usage(ebb_gpu *g, bool query_driver) {
    size_t free_bytes = 0, total_bytes = 0;
    if (query_driver && !g->captures.count) {
        ebb_context_guard guard = ebb_driver_enter(g->sync.context);
        if (!EBB_CU(cuMemGetInfo, &free_bytes, &total_bytes))
            free_bytes = total_bytes = 0;
        ebb_driver_leave(guard);
    }
    uint64_t used_bytes = total_bytes - free_bytes, held_bytes = g->vmm.held_bytes;
    if (g->session.has_runtime && used_bytes > held_bytes)
        g->stats->outside_bytes = EBB_MAX(g->stats->outside_bytes, used_bytes - held_bytes);
    if (g->session.recorded)
        ebb_record_device_usage(g->device, held_bytes + (uint64_t)EBB_MAX(g->pool_bytes, 0),
                                (uint64_t)EBB_MAX(g->driver_bytes - g->pool_bytes, 0), used_bytes);
}

void ebb_gpu_note_fault(ebb_gpu *g) {
    CUresult sticky_error = ebb_driver_sticky_error();
    if (g->session.has_runtime && sticky_error && sticky_error != CUDA_ERROR_DEINITIALIZED)
        snprintf(g->stats->fault, sizeof g->stats->fault, "%s", ebb_driver_error(sticky_error));
}
