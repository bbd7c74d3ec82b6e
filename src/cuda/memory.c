#include "cuda/memory.h"

#include "cuda/blocks.h"
#include "cuda/device.h"
#include "cuda/ops.h"

/* When recording: in units of the alignment, by address and by handle. */
static ebb_map allocations, handles;

static CUcontext current_context(void) {
    CUcontext context = NULL;
    return ebb_cu.cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : NULL;
}

static bool makes_blocks(ebb_gpu *g, CUcontext context) {
    return !g->framework && context && !g->captures.count && ebb_gpu_adopt(g, context, -1);
}

static uint32_t entry_of(ebb_gpu *g, ebb_timing timing) {
    return timing.ordered ? ebb_gpu_stream(g, g->order.context, timing.stream, timing.per_thread)
                          : EBB_NONE;
}

bool ebb_memory_alloc(CUdeviceptr *address, size_t size_bytes, ebb_timing timing,
                      CUresult *result) {
    CUcontext context = NULL;
    if (!ebb_the_gpu.running || ebb_the_gpu.framework || !address || !size_bytes)
        return false;
    *result = ebb_cu.cuCtxGetCurrent(&context);
    if (*result != CUDA_SUCCESS)
        return true;
    ebb_gpu *g = ebb_gpu_lock();
    bool served = makes_blocks(g, context);
    if (served)
        *address = ebb_block_alloc(g, size_bytes, entry_of(g, timing));
    if (served && !*address) {
        *result = ebb_driver_shortage();
        if (!ebb_driver_death())
            ebb_say("out of memory: no room for a block of %s within %s",
                    ebb_size_text(size_bytes).text, ebb_size_text(g->summary->limit_bytes).text);
    }
    ebb_gpu_unlock(g);
    return served;
}

static void count(ebb_gpu *g, ebb_map *map, uint64_t key, size_t size_bytes) {
    uint32_t before = ebb_map_take(map, key);
    uint32_t units = (uint32_t)ebb_divide_up(size_bytes, EBB_GPU_ALIGNMENT);
    if (units)
        ebb_map_put(map, key, units);
    g->driver_bytes += ((int64_t)units - (before == EBB_NONE ? 0 : before)) * EBB_GPU_ALIGNMENT;
}

void ebb_memory_note(CUdeviceptr address, size_t size_bytes, const ebb_timing *timing) {
    if (!ebb_the_gpu.recording || !size_bytes)
        return;
    CUcontext context = current_context();
    ebb_gpu *g = ebb_gpu_lock();
    if (timing && !g->running && makes_blocks(g, context)) {
        ebb_block_note(g, address, size_bytes, entry_of(g, *timing));
        g->pool_bytes += (int64_t)ebb_round_up(size_bytes, EBB_GPU_ALIGNMENT);
    }
    if (!g->open || context == g->order.context)
        count(g, &allocations, address, size_bytes);
    if (g->open && !g->framework)
        ebb_gpu_note_usage(g, false);
    ebb_gpu_unlock(g);
}

void ebb_memory_note_handle(uint64_t handle, size_t size_bytes) {
    ebb_gpu *g = ebb_gpu_lock();
    if (g->recording)
        count(g, &handles, handle, size_bytes);
    ebb_gpu_unlock(g);
}

static bool is_served(CUdeviceptr address, bool *capturing) {
    ebb_gpu *g = ebb_gpu_lock();
    const ebb_gpu_block *block = g->framework ? NULL : ebb_block_at(g, address);
    bool served = block && block->served;
    *capturing = g->captures.count;
    ebb_gpu_unlock(g);
    return served;
}

/* cuMemFree waits for the GPU, and programs count on that. */
bool ebb_memory_free(CUdeviceptr address, ebb_timing timing, CUresult *result) {
    bool capturing, served = is_served(address, &capturing);
    *result = CUDA_SUCCESS;
    if (served && !timing.ordered && !capturing) {
        ebb_visit visit = ebb_driver_enter(ebb_the_gpu.order.context);
        if (!EBB_CU(cuCtxSynchronize, ))
            *result = ebb_driver_last().result;
        ebb_driver_leave(visit);
        if (*result != CUDA_SUCCESS)
            return true;
    }
    ebb_gpu *g = ebb_gpu_lock();
    ebb_gpu_block *block = g->framework ? NULL : ebb_block_at(g, address);
    if (block) {
        if (timing.ordered)
            block->streams |= ebb_stream_bit(entry_of(g, timing));
        else if (capturing)
            block->streams = EBB_ALL_STREAMS;
        if (!served)
            g->pool_bytes -= (int64_t)ebb_round_up(block->size_bytes, EBB_GPU_ALIGNMENT);
        ebb_block_free(g, block);
    }
    if (g->recording)
        count(g, &allocations, address, 0);
    ebb_gpu_unlock(g);
    return served;
}

bool ebb_memory_export(CUdeviceptr address, const char *call) {
    ebb_gpu *g = ebb_gpu_lock();
    ebb_gpu_block *block = ebb_gpu_find(g, address);
    bool allowed = !block || !block->served;
    if (!allowed)
        ebb_say("%s is refused: memory under a plan or a budget cannot be exported", call);
    else if (block)
        ebb_block_keep(g, block, EBB_HOLD_EXPORTED);
    ebb_gpu_unlock(g);
    return allowed;
}

void ebb_memory_describe(CUdeviceptr address) {
    ebb_gpu *g = ebb_gpu_lock();
    ebb_gpu_block *block = ebb_op_own()->depth ? NULL : ebb_gpu_find(g, address);
    if (block)
        ebb_block_keep(g, block, EBB_HOLD_EXPORTED);
    ebb_gpu_unlock(g);
}

CUresult ebb_memory_share(CUcontext owner) {
    CUdevice peer;
    ebb_gpu *g = ebb_gpu_lock();
    bool shared = !g->running || EBB_CU(cuCtxGetDevice, &peer);
    if (shared && g->running) {
        EBB_PUSH(g->peers, {owner, peer});
        shared = !g->open || ebb_gpu_admit_peers(g);
    }
    if (!shared)
        ebb_driver_say("let another GPU use this one's blocks");
    ebb_gpu_unlock(g);
    return shared ? CUDA_SUCCESS : ebb_driver_last().result;
}
