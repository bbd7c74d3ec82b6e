#include "lib/cuda/lifecycle/startup.h"

#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/device/gpu_stats.h"
#include "lib/cuda/device/process.h"
#include "lib/cuda/driver/real_symbols.h"
#include "lib/cuda/entry_points.h"
#include "lib/cuda/lifecycle/fork.h"
#include "lib/runtime/settings.h"

#include <unistd.h>

static _Atomic bool saw_init;

static void apply_settings(void) {
    const ebb_settings *settings = ebb_settings_get();
    if (settings->pid != getpid())
        return;
    bool records = settings->recording || (settings->for_device && settings->planning);
    ebb_the_cuda.mode =
        (records ? EBB_MODE_RECORD : 0) | (settings->for_device ? EBB_MODE_ALLOCATE : 0);
}

static void init(void) {
    for (int device = 0; device < EBB_MAX_GPUS; device++)
        ebb_the_gpus[device] =
            (ebb_gpu){.device = device,
                      .bounds.lowest = UINT64_MAX,
                      .session = {.lock = PTHREAD_MUTEX_INITIALIZER, .device = device}};
    apply_settings();
    ebb_cuda_register_fork_handlers();
}

bool ebb_cuda_read_settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init);
    return ebb_cuda_is_active();
}

/* A normal run does not synchronize: a kernel that never ends must not keep the program from
 * exiting. */
static void gpu_at_exit(ebb_gpu *g) {
    ebb_gpu_lock(g);
    if (g->session.has_runtime) /* before the driver is torn down */
        ebb_host_page_alloc_stop(&g->host_pool.allocator);
    if (g->open && !g->captures.count) {
        ebb_context_guard guard = ebb_driver_enter(g->sync.context);
        if (ebb_settings_get()->recording || ebb_settings_get()->validating)
            EBB_CU(cuCtxSynchronize, );
        ebb_driver_leave(guard);
        ebb_gpu_note_usage(g, true);
        ebb_gpu_note_fault(g);
    }
    ebb_gpu_unlock(g);
}

static void at_exit(void) {
    if (!ebb_cuda_is_active())
        return;
    EBB_EACH_GPU (g, ebb_the_cuda.open)
        gpu_at_exit(g);
    if (ebb_cuda_uses_cupti())
        ebb_cupti_finish();
}

void ebb_cuda_disable(const ebb_error *err) {
    if (ebb_cuda_allocates())
        ebb_exit_with_error(err);
    ebb_record_missing_data(err->message);
    ebb_the_cuda.mode = 0;
}

static void start(bool after_init) {
    ebb_error err;
    int count;
    if (ebb_driver_load(&err) != EBB_OK) {
        ebb_cuda_disable(&err);
        return;
    }
    bool few = EBB_CU(cuDeviceGetCount, &count) && count < EBB_MAX_GPUS;
    ebb_the_cuda.present = few ? ebb_gpu_bit(count) - 1 : EBB_ALL_GPUS;
    ebb_the_cuda.interposed = after_init && ebb_is_preloaded();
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

void ebb_cuda_start(bool after_init) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (after_init)
        saw_init = true;
    if (ebb_cuda_read_settings())
        pthread_once(&once, after_init ? start_after_init : start_without_init);
}

ebb_status ebb_cuda_check_enabling(ebb_error *err) {
    return ebb_is_preloaded() ? EBB_OK
                              : ebb_fail(err, EBB_BAD_INPUT,
                                         "this plan or budget is for a GPU, so libebbtide.so must "
                                         "be in LD_PRELOAD when the program starts");
}

/* The program may have called cuInit already, only to check that there is a GPU. */
void ebb_cuda_enable(void) {
    ebb_cuda_read_settings();
    apply_settings();
    if (saw_init)
        ebb_cuda_start(true);
}
