#include "lib/cuda/lifecycle/gpu_context.h"

#include "lib/cuda/backend/backend.h"
#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/device/gpu_stats.h"
#include "lib/cuda/device/process.h"
#include "lib/cuda/lifecycle/autoplan_hooks.h"
#include "lib/cuda/lifecycle/startup.h"
#include "lib/cuda/memory/pcie_bandwidth.h"
#include "lib/cuda/replay/originals.h"
#include "lib/cuda/replay/recompute_hooks.h"
#include "lib/cuda/streams/host_wait.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/cuda/tracking/peer_access.h"
#include "lib/runtime/run_stats_shm.h"
#include "lib/runtime/settings.h"

#include <stdio.h>
#include <string.h>

/* What `--budget auto` leaves for kernels and libraries that are loaded later. */
#define MOST_MARGIN_BYTES (1024 * EBB_MIB)
enum { FREE_PER_MARGIN = 8 };

enum { MOST_GRANULES_A_PAGE = 8, FEWEST_LARGE_PAGES = 256 };

/* Without the interposer, launches cannot be made to wait, so no block may move. */
static ebb_status choose_limits(ebb_gpu *g, const ebb_compiled_plan **plan, uint64_t *budget_bytes,
                                ebb_error *err) {
    const ebb_settings *settings = ebb_settings_get();
    size_t free_bytes = 0, total_bytes = 0;
    *plan = settings->plans.at[g->device] ? settings->plans.at[g->device] : settings->plan;
    *budget_bytes = settings->budget_bytes;
    if (!EBB_CU(cuMemGetInfo, &free_bytes, &total_bytes))
        return ebb_driver_fail(err, "query the GPU's free memory");
    g->total_bytes = total_bytes;
    if (settings->auto_budget)
        *budget_bytes = free_bytes - EBB_MIN(free_bytes / FREE_PER_MARGIN, MOST_MARGIN_BYTES);
    if (!ebb_the_cuda.interposed) {
        ebb_log("warning: swapping and the budget are off, because libebbtide.so was not "
                "preloaded; start the program with `ebbtide run`");
        *plan = ebb_compiled_plan_evicts(*plan) ? NULL : *plan;
        *budget_bytes = total_bytes;
    }
    return *plan ? ebb_compiled_plan_check_budget(*plan, *budget_bytes, err) : EBB_OK;
}

/* The driver's time goes by the number of pages that it maps, and a plan's waste by their size. So
 * a run that will never have a plan takes larger ones. */
static uint64_t page_for_budget(uint64_t granularity_bytes, uint64_t budget_bytes) {
    uint64_t page_bytes =
        ebb_page_for_load(granularity_bytes, EBB_MIN(budget_bytes, UINT64_C(1) << 38));
    bool only_pages = ebb_the_cuda.interposed && !ebb_settings_get()->planning;
    while (only_pages && page_bytes < MOST_GRANULES_A_PAGE * granularity_bytes &&
           budget_bytes / (2 * page_bytes) >= FEWEST_LARGE_PAGES)
        page_bytes *= 2;
    return page_bytes;
}

/* A run that will have no plan keeps every evicted page mapped, so that a use which an op failed to
 * name still finds it. With its larger pages that costs little. */
static void choose_paging(ebb_gpu *g, bool has_plan) {
    const char *overlap = ebb_getenv("EBBTIDE_COPY_AHEAD");
    g->paging.overlaps = ebb_the_cuda.interposed && g->host_pool.mappable && !g->validating &&
                         !(overlap && strcmp(overlap, "0") == 0);
    g->paging.trusted = overlap && strcmp(overlap, "1") == 0;
    g->paging.maps_late = has_plan || ebb_settings_get()->planning;
}

static ebb_status start_runtime(ebb_gpu *g, uint64_t granularity_bytes, ebb_error *err) {
    const ebb_compiled_plan *plan;
    uint64_t budget_bytes;
    EBB_TRY(choose_limits(g, &plan, &budget_bytes, err));
    uint64_t page_bytes =
        plan ? plan->page_bytes : page_for_budget(granularity_bytes, budget_bytes);
    if (page_bytes % granularity_bytes || (plan && plan->alignment_bytes % EBB_GPU_ALIGNMENT))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "the plan's page size (%s) or alignment does not match this GPU, whose "
                        "page size is %s; record and plan again on this GPU",
                        ebb_size_text(page_bytes).text, ebb_size_text(granularity_bytes).text);
    g->stats = ebb_run_stats_open(g->device);
    EBB_TRY(ebb_cuda_backend_open(g, page_bytes, err));
    if (plan && plan->footprint_bytes >= g->backend.reserved_bytes)
        return ebb_fail(err, EBB_BAD_INPUT, "the plan is too large for any GPU");
    if (!ebb_peers_apply_grants(g))
        return ebb_driver_fail(err, "let another GPU use this one's blocks");
    g->validating = ebb_settings_get()->validating;
    choose_paging(g, plan);
    ebb_gpu_note_plan(g, plan);
    ebb_runtime_init(&g->session.runtime, &g->backend, plan, budget_bytes, g->stats);
    g->session.runtime.pager.map_slow = ebb_cuda_backend_map_slow;
    /* If evicting unmaps, a recently used block is safer resident: it may be used unseen. */
    if (!g->host_pool.mappable)
        g->session.runtime.pager.choose = NULL;
    ebb_gpu_start_recompute(g);
    if (ebb_settings_get()->planning && ebb_the_cuda.interposed)
        ebb_gpu_start_autoplan(g);
    ebb_settings_get()->device_has_budget = true;
    return EBB_OK;
}

static void start_recording(ebb_gpu *g, uint64_t granularity_bytes) {
    ebb_error err;
    if (!EBB_CU(cuDeviceGetName, g->name, sizeof g->name, g->device))
        snprintf(g->name, sizeof g->name, "unknown");
    if (ebb_measure_pcie_bandwidth(g->device, granularity_bytes, &g->link, &err) != EBB_OK)
        ebb_log("warning: %s", err.message);
    g->granularity_bytes = granularity_bytes;
    ebb_gpu_record_info(g);
    if (!ebb_the_cuda.interposed)
        ebb_record_missing_data("libebbtide.so was not preloaded, so no launch was seen");
}

/* The primary context is retained, so that it outlives the program's last release of it. */
static ebb_status choose_context(ebb_gpu *g, CUcontext context, ebb_error *err) {
    CUcontext current = NULL, primary = NULL;
    CUdevice current_device = -1;
    if (!context && EBB_CU(cuCtxGetCurrent, &current) && current &&
        !EBB_CU(cuCtxGetDevice, &current_device))
        return ebb_driver_fail(err, "find the current GPU");
    context = current_device == g->device ? current : context;
    unsigned flags;
    int is_active = 0;
    EBB_CU(cuDevicePrimaryCtxGetState, g->device, &flags, &is_active);
    if ((is_active || !context) && !EBB_CU(cuDevicePrimaryCtxRetain, &primary, g->device))
        return ebb_driver_fail(err, "use the GPU");
    if (context && primary && context != primary)
        ebb_cu.cuDevicePrimaryCtxRelease(g->device);
    g->sync.context = context ? context : primary;
    g->primary = g->sync.context == primary;
    return EBB_OK;
}

static ebb_status open_gpu(ebb_gpu *g, CUcontext context, ebb_error *err) {
    bool records = ebb_cuda_records(), allocates = ebb_cuda_allocates();
    EBB_TRY(choose_context(g, context, err));
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    uint64_t granularity_bytes = ebb_vmm_granularity(g->device);
    ebb_status status = granularity_bytes ? EBB_OK : ebb_driver_fail(err, "map the GPU's memory");
    if (granularity_bytes && records)
        start_recording(g, granularity_bytes);
    if (granularity_bytes && allocates)
        status = start_runtime(g, granularity_bytes, err);
    ebb_driver_leave(guard);
    EBB_TRY(status);
    int none = -1;
    g->block_cache = EBB_NEW(uint32_t, 1 << EBB_BLOCK_CACHE_BITS);
    g->session.recorded = records;
    g->session.has_runtime = allocates;
    g->open = true;
    ebb_the_cuda.open |= ebb_gpu_bit(g->device);
    atomic_compare_exchange_strong(&ebb_the_cuda.first, &none, g->device);
    return EBB_OK;
}

bool ebb_gpu_ensure_open(ebb_gpu *g, CUcontext context) {
    ebb_error err;
    if (!g->open)
        ebb_cuda_start(false);
    if (!ebb_cuda_is_active() || !(ebb_the_cuda.present & ebb_gpu_bit(g->device)))
        return false;
    if (!g->open && !g->closed && open_gpu(g, context, &err) != EBB_OK) {
        ebb_cuda_disable(&err);
        return false;
    }
    if (g->open && (!context || context == g->sync.context))
        return true;
    if (!g->warned)
        ebb_log("warning: only the first context used on GPU %d is supported; memory in other "
                "contexts is not recorded or limited by the budget",
                g->device);
    g->warned = true;
    return false;
}

void ebb_gpu_close(ebb_gpu *g) {
    ebb_autoplan_disable(&g->session.autoplan);
    ebb_gpu_stop_recompute(g);
    ebb_gpu_lock(g);
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    ebb_sync_drain(&g->sync);
    ebb_gpu_note_usage(g, true);
    ebb_gpu_note_fault(g);
    if (g->session.has_runtime) {
        ebb_originals_free_pinned(g);
        ebb_runtime_free(&g->session.runtime);
        ebb_cuda_backend_close(g);
        ebb_pending_uses_free(&g->pending);
    }
    ebb_the_cuda.open &= ~ebb_gpu_bit(g->device);
    g->open = g->session.has_runtime = false;
    g->closed = true;
    EBB_EACH (block, g->blocks)
        if (block->size_bytes)
            ebb_block_free(g, block);
    ebb_sync_close(&g->sync);
    ebb_driver_leave(guard);
    ebb_gpu_unlock(g);
    if (ebb_cuda_uses_cupti())
        ebb_cupti_flush();
}
