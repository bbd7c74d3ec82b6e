#include "cuda/gpu.h"

#include "cuda/activity.h"
#include "cuda/blocks.h"
#include "cuda/link.h"
#include "cuda/lookup.h"
#include "cuda/step.h"
#include "runtime/settings.h"

#include <stdio.h>
#include <unistd.h>

/* What `--budget auto` leaves for kernels and libraries that are loaded later. */
#define MOST_MARGIN_BYTES (1024 * EBB_MIB)
enum { FREE_PER_MARGIN = 8 };

ebb_gpu ebb_the_gpu = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void before_fork(void) {
    ebb_gpu_lock();
}

static void in_parent(void) {
    ebb_gpu_unlock(&ebb_the_gpu);
}

static void in_child(void) {
    ebb_the_gpu.active = ebb_the_gpu.recording = ebb_the_gpu.running = false;
    ebb_gpu_unlock(&ebb_the_gpu);
}

static void wake(void) {
    const ebb_settings *settings = ebb_settings_get();
    if (settings->pid != getpid())
        return;
    ebb_the_gpu.recording = settings->recording;
    ebb_the_gpu.running = settings->for_device;
    ebb_the_gpu.active = settings->recording || settings->for_device;
    pthread_atfork(before_fork, in_parent, in_child);
}

bool ebb_gpu_wake(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, wake);
    return ebb_the_gpu.active;
}

void ebb_gpu_note_usage(ebb_gpu *g, bool asking) {
    size_t free_bytes = 0, total_bytes = 0;
    if (asking && !g->captures.count) {
        ebb_visit visit = ebb_driver_enter(g->order.context);
        if (!EBB_CU(cuMemGetInfo, &free_bytes, &total_bytes))
            free_bytes = total_bytes = 0;
        ebb_driver_leave(visit);
    }
    uint64_t used_bytes = total_bytes - free_bytes, held_bytes = g->cuda.space.held_bytes;
    if (g->running && used_bytes > held_bytes)
        g->summary->outside_bytes = EBB_MAX(g->summary->outside_bytes, used_bytes - held_bytes);
    if (g->recording)
        ebb_record_device_usage(held_bytes + (uint64_t)EBB_MAX(g->pool_bytes, 0),
                                (uint64_t)EBB_MAX(g->driver_bytes - g->pool_bytes, 0), used_bytes);
}

static void note_fault(ebb_gpu *g) {
    CUresult death = ebb_driver_death();
    if (g->running && death && death != CUDA_ERROR_DEINITIALIZED)
        snprintf(g->summary->fault, sizeof g->summary->fault, "%s", ebb_driver_error(death));
}

/* A plain run does not wait: a kernel that never ends must not keep the program from exiting. */
static void at_exit(void) {
    if (!ebb_the_gpu.active)
        return;
    ebb_gpu *g = ebb_gpu_lock();
    if (g->open && !g->captures.count) {
        ebb_visit visit = ebb_driver_enter(g->order.context);
        if (g->recording || ebb_settings_get()->validating)
            EBB_CU(cuCtxSynchronize, );
        ebb_driver_leave(visit);
        ebb_gpu_note_usage(g, true);
        note_fault(g);
    }
    ebb_gpu_unlock(g);
    if (g->recording && g->interposed)
        ebb_activity_finish();
}

static void stand_down(ebb_gpu *g, const ebb_error *err) {
    if (g->running)
        ebb_refuse(err);
    ebb_record_device_gap(err->message);
    g->active = false;
}

static void start(bool seen) {
    ebb_gpu *g = &ebb_the_gpu;
    ebb_error err;
    if (ebb_driver_load(&err) != EBB_OK) {
        stand_down(g, &err);
        return;
    }
    g->interposed = seen && ebb_lookup_is_first();
    g->started = true;
    if (g->recording && g->interposed)
        ebb_activity_start();
    atexit(at_exit); /* after CUPTI's, so that it runs before */
}

static pthread_once_t started = PTHREAD_ONCE_INIT;

static void start_seen(void) {
    start(true);
}

static void start_unseen(void) {
    start(false);
}

void ebb_gpu_initialised(void) {
    if (ebb_gpu_wake())
        pthread_once(&started, start_seen);
}

static bool has_swaps(const ebb_script *script) {
    for (uint32_t i = 0; script && i < script->cue_count; i++)
        if (ebb_script_cues(script)[i].kind == EBB_CUE_OUT_START)
            return true;
    return false;
}

/* Without the interposer nothing can be kept from running, so nothing may move. */
static ebb_status choose_limits(ebb_gpu *g, const ebb_script **script, uint64_t *budget_bytes,
                                ebb_error *err) {
    const ebb_settings *settings = ebb_settings_get();
    size_t free_bytes = 0, total_bytes = 0;
    *script = settings->script;
    *budget_bytes = settings->budget_bytes;
    if (!EBB_CU(cuMemGetInfo, &free_bytes, &total_bytes))
        return ebb_driver_fail(err, "learn how much of the GPU is free");
    g->total_bytes = total_bytes;
    if (settings->auto_budget)
        *budget_bytes = free_bytes - EBB_MIN(free_bytes / FREE_PER_MARGIN, MOST_MARGIN_BYTES);
    if (!g->interposed) {
        ebb_say("warning: blocks are placed, but neither swapped nor held to a budget: "
                "libebbtide.so was not preloaded; start the program with `ebbtide run`");
        *script = has_swaps(*script) ? NULL : *script;
        *budget_bytes = total_bytes;
    }
    g->swaps = has_swaps(*script);
    g->aliases = *script && (g->swaps || (*script)->windows_bytes);
    return *script ? ebb_script_check_budget(*script, *budget_bytes, err) : EBB_OK;
}

static ebb_status start_runtime(ebb_gpu *g, uint64_t granule_bytes, ebb_error *err) {
    const ebb_script *script;
    uint64_t budget_bytes;
    EBB_TRY(choose_limits(g, &script, &budget_bytes, err));
    uint64_t page_bytes =
        script ? script->page_bytes
               : ebb_page_for_load(granule_bytes, EBB_MIN(budget_bytes, UINT64_C(1) << 38));
    if (page_bytes % granule_bytes || (script && script->alignment_bytes % EBB_CUDA_ALIGNMENT))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "the plan's pages of %s do not suit this GPU's, of %s; record on this one",
                        ebb_size_text(page_bytes).text, ebb_size_text(granule_bytes).text);
    g->summary = ebb_summary_open(true);
    EBB_TRY(ebb_cuda_backend_open(&g->cuda, &g->order, g->device, page_bytes, g->summary, err));
    if (script && script->footprint_bytes >= g->cuda.backend.reserved_bytes)
        return ebb_fail(err, EBB_BAD_INPUT, "the plan is too large for any GPU");
    g->cuda.validating = ebb_settings_get()->validating;
    ebb_runtime_init(&g->runtime, &g->cuda.backend, script, budget_bytes, g->summary);
    ebb_settings_get()->device_has_budget = true;
    return EBB_OK;
}

static void start_recording(const ebb_gpu *g, uint64_t granule_bytes) {
    char name[128];
    ebb_link link = {0};
    ebb_error err;
    if (!EBB_CU(cuDeviceGetName, name, sizeof name, g->device))
        snprintf(name, sizeof name, "unknown");
    if (ebb_measure_gpu_link(g->device, granule_bytes, &link, &err) != EBB_OK)
        ebb_say("warning: %s", err.message);
    ebb_record_device(g->device, name, granule_bytes, &link);
    if (!g->interposed)
        ebb_record_device_gap("libebbtide.so was not preloaded, so no launch was seen");
}

/* The primary context is retained, so that it outlives the program's last release of it. */
static ebb_status choose_context(ebb_gpu *g, CUcontext context, int device, ebb_error *err) {
    CUcontext current = NULL, primary = NULL;
    CUdevice current_device = -1;
    if (EBB_CU(cuCtxGetCurrent, &current) && current && !EBB_CU(cuCtxGetDevice, &current_device))
        return ebb_driver_fail(err, "learn which GPU is in use");
    g->device = context ? current_device : device;
    context = current_device == g->device ? current : NULL;
    unsigned flags;
    int is_active = 0;
    EBB_CU(cuDevicePrimaryCtxGetState, g->device, &flags, &is_active);
    if ((is_active || !context) && !EBB_CU(cuDevicePrimaryCtxRetain, &primary, g->device))
        return ebb_driver_fail(err, "use the GPU");
    if (context && primary && context != primary)
        ebb_cu.cuDevicePrimaryCtxRelease(g->device);
    g->order.context = context ? context : primary;
    g->primary = g->order.context == primary;
    return EBB_OK;
}

static ebb_status open_device(ebb_gpu *g, CUcontext context, int device, ebb_error *err) {
    EBB_TRY(choose_context(g, context, device, err));
    ebb_visit visit = ebb_driver_enter(g->order.context);
    uint64_t granule_bytes = ebb_space_granule(g->device);
    ebb_status status = granule_bytes ? EBB_OK : ebb_driver_fail(err, "map the GPU's memory");
    if (granule_bytes && g->recording)
        start_recording(g, granule_bytes);
    if (granule_bytes && g->running)
        status = start_runtime(g, granule_bytes, err);
    ebb_driver_leave(visit);
    g->open = status == EBB_OK;
    return status;
}

bool ebb_gpu_adopt(ebb_gpu *g, CUcontext context, int device) {
    static bool warned;
    ebb_error err;
    if (!g->open)
        pthread_once(&started, start_unseen);
    if (!g->active)
        return false;
    if (!g->open && !g->closed && open_device(g, context, device, &err) != EBB_OK) {
        stand_down(g, &err);
        return false;
    }
    if (g->open && (context ? context == g->order.context : device == g->device))
        return true;
    if (!warned)
        ebb_say("warning: only the first context used, on GPU %d, is looked after; the program's "
                "memory in others is neither recorded nor held to a budget",
                g->device);
    warned = true;
    return false;
}

void ebb_gpu_close(ebb_gpu *g) {
    ebb_gpu_lock();
    ebb_visit visit = ebb_driver_enter(g->order.context);
    ebb_order_drain(&g->order);
    ebb_gpu_note_usage(g, true);
    note_fault(g);
    if (g->running) {
        ebb_runtime_free(&g->runtime);
        ebb_cuda_backend_close(&g->cuda);
    }
    g->open = false;
    g->closed = true;
    EBB_EACH (block, g->blocks)
        if (block->size_bytes)
            ebb_block_free(g, block);
    ebb_order_close(&g->order);
    ebb_driver_leave(visit);
    ebb_gpu_unlock(g);
    if (g->recording && g->interposed)
        ebb_activity_flush();
}

bool ebb_gpu_is_capturing(const ebb_gpu *g, CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!g->interposed && g->open && stream)
        ebb_cu.cuStreamIsCapturing(stream, &status);
    return g->captures.count || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

uint32_t ebb_gpu_stream(ebb_gpu *g, CUcontext context, CUstream stream, bool per_thread) {
    static _Thread_local uint64_t thread;
    static uint64_t thread_count;
    if (!stream)
        stream = per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (stream == CU_STREAM_PER_THREAD && !thread)
        thread = ++thread_count;
    return ebb_order_stream(
        &g->order, (ebb_stream_key){context, stream, stream == CU_STREAM_PER_THREAD ? thread : 0});
}

void ebb_gpu_step(void) {
    if (!ebb_the_gpu.active || !ebb_the_gpu.open)
        return;
    ebb_gpu *g = ebb_gpu_lock();
    bool passing = g->open && !g->captures.count;
    if (passing) {
        EBB_EACH (block, g->blocks)
            if (block->size_bytes && !block->named && g->framework)
                ebb_block_keep(g, block, EBB_HOLD_UNNAMED);
        if (g->running)
            ebb_runtime_step(&g->runtime);
        g->step_count++;
        ebb_gpu_note_usage(g, !(g->step_count & (g->step_count - 1))); /* asking is slow */
        note_fault(g);
    }
    ebb_gpu_unlock(g);
    if (passing && g->recording && g->interposed)
        ebb_activity_flush();
}
