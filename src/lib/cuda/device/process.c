#include "lib/cuda/device/process.h"

#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/device/gpu.h"
#include "lib/cuda/interpose/dlsym_hook.h"
#include "lib/cuda/lifecycle/enable.h"
#include "lib/runtime/settings.h"

#include <unistd.h>

ebb_cuda_process ebb_the_cuda = {
    .first = -1, .bounds.lowest = UINT64_MAX, .pinned.lowest = UINT64_MAX};

static void unlock_all(ebb_gpu_set held) {
    EBB_EACH_GPU (g, held)
        ebb_gpu_unlock(g);
}

/* Takes every GPU's lock. It holds none while it waits for one, whose holder may be waiting for
 * another GPU's work. */
static void before_fork(void) {
    for (ebb_gpu *busy = ebb_the_gpus; busy;) {
        ebb_gpu_set held = ebb_gpu_bit(busy->device);
        ebb_gpu_lock(busy);
        busy = NULL;
        EBB_EACH_GPU (g, EBB_ALL_GPUS & ~held) {
            if (pthread_mutex_trylock(&g->lock) == 0)
                held |= ebb_gpu_bit(g->device);
            else
                busy = g;
        }
        if (busy)
            unlock_all(held);
    }
}

static void in_parent(void) {
    unlock_all(EBB_ALL_GPUS);
}

static void in_child(void) {
    ebb_the_cuda.active = ebb_the_cuda.recording = ebb_the_cuda.running = false;
    in_parent();
}

static _Atomic bool saw_init;

static void apply_settings(void) {
    const ebb_settings *settings = ebb_settings_get();
    if (settings->pid != getpid())
        return;
    ebb_the_cuda.recording = settings->recording || settings->planning;
    ebb_the_cuda.running = settings->for_device;
    ebb_the_cuda.active = settings->recording || settings->for_device;
}

static void init(void) {
    for (int device = 0; device < EBB_MAX_GPUS; device++)
        ebb_the_gpus[device] = (ebb_gpu){
            .device = device, .bounds.lowest = UINT64_MAX, .lock = PTHREAD_MUTEX_INITIALIZER};
    apply_settings();
    pthread_atfork(before_fork, in_parent, in_child);
}

bool ebb_cuda_read_settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init);
    return ebb_the_cuda.active;
}

static void at_exit(void) {
    if (!ebb_the_cuda.active)
        return;
    EBB_EACH_GPU (g, ebb_the_cuda.open)
        ebb_gpu_at_exit(g);
    if (ebb_the_cuda.recording && ebb_the_cuda.interposed)
        ebb_cupti_finish();
}

void ebb_cuda_disable(const ebb_error *err) {
    if (ebb_the_cuda.running)
        ebb_exit_with_error(err);
    ebb_record_missing_data(err->message);
    ebb_the_cuda.active = false;
}

static void start(bool seen) {
    ebb_error err;
    int count;
    if (ebb_driver_load(&err) != EBB_OK) {
        ebb_cuda_disable(&err);
        return;
    }
    bool few = EBB_CU(cuDeviceGetCount, &count) && count < EBB_MAX_GPUS;
    ebb_the_cuda.present = few ? ebb_gpu_bit(count) - 1 : EBB_ALL_GPUS;
    ebb_the_cuda.interposed = seen && ebb_is_preloaded();
    ebb_the_cuda.started = true;
    if (ebb_settings_get()->recording && ebb_the_cuda.interposed)
        ebb_cupti_start();
    atexit(at_exit); /* registered after CUPTI's handler, so that it runs first */
}

static void start_after_init(void) {
    start(true);
}

static void start_without_init(void) {
    start(false);
}

void ebb_cuda_start(bool seen) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (seen)
        saw_init = true;
    if (ebb_cuda_read_settings())
        pthread_once(&once, seen ? start_after_init : start_without_init);
}

ebb_status ebb_cuda_check_enabling(ebb_error *err) {
    return ebb_is_preloaded()
               ? EBB_OK
               : ebb_fail(err, EBB_BAD_INPUT,
                          "that is for a GPU, which needs libebbtide.so in LD_PRELOAD as the "
                          "program starts");
}

/* The program may have called cuInit already, only to check that there is a GPU. */
void ebb_cuda_enable(void) {
    ebb_cuda_read_settings();
    apply_settings();
    if (saw_init)
        ebb_cuda_start(true);
}

void ebb_address_bounds_extend(ebb_address_bounds *bounds, uint64_t address, uint64_t size_bytes) {
    for (uint64_t seen = bounds->lowest; address < seen;)
        atomic_compare_exchange_weak(&bounds->lowest, &seen, address);
    for (uint64_t seen = bounds->end; address + size_bytes > seen;)
        atomic_compare_exchange_weak(&bounds->end, &seen, address + size_bytes);
}
