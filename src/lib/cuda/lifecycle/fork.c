#include "lib/cuda/lifecycle/fork.h"

#include "lib/cuda/device/gpu.h"
#include "lib/cuda/device/process.h"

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
            if (pthread_mutex_trylock(&g->session.lock) == 0)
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
    ebb_the_cuda.mode = 0;
    EBB_EACH_GPU (g, EBB_ALL_GPUS) {
        ebb_session_turn_off(&g->session);
        g->recomputes = false;
    }
    in_parent();
}

void ebb_cuda_register_fork_handlers(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}
