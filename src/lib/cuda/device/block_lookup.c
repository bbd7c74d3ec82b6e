/* The GPUs that could hold an address. It takes no lock, and finds at most one under a runtime. */
#include "lib/cuda/device/block_lookup.h"

#include "lib/cuda/device/process.h"

static ebb_gpu_set gpus_bounding(uint64_t address) {
    ebb_gpu_set gpus = 0;
    EBB_EACH_GPU (g, ebb_the_cuda.open)
        gpus |= ebb_address_bounds_contain(&g->bounds, address) ? ebb_gpu_bit(g->device) : 0;
    return gpus;
}

ebb_gpu *ebb_gpu_lock_owner(uint64_t address, ebb_gpu_block **block) {
    EBB_EACH_GPU (g, gpus_bounding(address)) {
        ebb_gpu_lock(g);
        *block = ebb_gpu_find(g, address);
        if (*block)
            return g;
        ebb_gpu_unlock(g);
    }
    return NULL;
}

const ebb_gpu *ebb_gpu_that_allocated(uint64_t address) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_gpu_lock_owner(address, &block);
    if (!g)
        return NULL;
    bool from_runtime = block->from_runtime;
    ebb_gpu_unlock(g);
    return from_runtime ? g : NULL;
}
