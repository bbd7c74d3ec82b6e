#include "cuda/gpu.h"

#include "cuda/activity.h"
#include "cuda/blocks.h"
#include "cuda/device.h"
#include "cuda/graphs.h"
#include "cuda/lookup.h"
#include "cuda/step.h"
#include "runtime/settings.h"

#include <stdio.h>
#include <unistd.h>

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
    ebb_the_gpu.recording = settings->recording || settings->planning;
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
        if (ebb_settings_get()->recording || ebb_settings_get()->validating)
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
    if (ebb_settings_get()->recording && g->interposed)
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

bool ebb_gpu_adopt(ebb_gpu *g, CUcontext context, int device) {
    static bool warned;
    ebb_error err;
    if (!g->open)
        pthread_once(&started, start_unseen);
    if (!g->active)
        return false;
    if (!g->open && !g->closed && ebb_gpu_open(g, context, device, &err) != EBB_OK) {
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
    ebb_pilot_retire(&g->pilot);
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
    ebb_pilot_steer(&ebb_the_gpu.pilot, true);
    ebb_gpu *g = ebb_gpu_lock();
    bool passing = g->open && !ebb_gpu_is_capturing(g, NULL);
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
