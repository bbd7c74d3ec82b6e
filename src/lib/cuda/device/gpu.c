#include "lib/cuda/device/gpu.h"

ebb_gpu ebb_the_gpus[EBB_MAX_GPUS];

ebb_gpu *ebb_gpu_for_device(int device) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (device >= EBB_MAX_GPUS && !atomic_flag_test_and_set(&warned))
        ebb_log("warning: only GPUs 0 to %d are supported; memory on the others is not recorded or "
                "limited by the budget",
                EBB_MAX_GPUS - 1);
    return device >= 0 && device < EBB_MAX_GPUS ? &ebb_the_gpus[device] : NULL;
}

void ebb_gpu_apply_deferred_calls(ebb_gpu *g) {
    ebb_user_events_flush(&g->events, &g->sync, g->session.has_runtime && !g->captures.count);
}
