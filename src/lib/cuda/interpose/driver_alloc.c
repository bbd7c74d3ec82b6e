#include "lib/cuda/interpose/driver_alloc.h"

#include "ebbtide/cuda.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/cuda/tracking/ops.h"

/* Memory is allocated on the stream's GPU, which need not be the current one. */
static CUresult locate(ebb_timing timing, CUcontext *context, ebb_gpu **gpu) {
    CUdevice device = -1;
    CUresult result = ebb_context_of(timing.stream, context);
    if (result == CUDA_SUCCESS && *context)
        result = ebb_device_of(*context, &device);
    *gpu = result == CUDA_SUCCESS ? ebb_gpu_numbered(device) : NULL;
    return result;
}

static bool makes_blocks(ebb_gpu *g, CUcontext context) {
    return !ebb_the_cuda.framework && !g->captures.count && ebb_gpu_adopt(g, context);
}

static uint32_t entry_of(ebb_gpu *g, CUcontext context, ebb_timing timing) {
    return timing.ordered ? ebb_gpu_stream(g, context, timing.stream, timing.per_thread) : EBB_NONE;
}

bool ebb_memory_alloc(CUdeviceptr *address, size_t size_bytes, ebb_timing timing,
                      CUresult *result) {
    CUcontext context;
    ebb_gpu *g;
    if (!ebb_the_cuda.running || ebb_the_cuda.framework || !address || !size_bytes)
        return false;
    *result = locate(timing, &context, &g);
    if (!g)
        return *result != CUDA_SUCCESS;
    ebb_gpu_lock(g);
    bool served = makes_blocks(g, context);
    if (served)
        *address = ebb_block_alloc(g, size_bytes, entry_of(g, context, timing));
    if (served && !*address) {
        *result = ebb_driver_shortage();
        if (!ebb_driver_death())
            ebb_say("out of memory: no room for a block of %s within %s on GPU %d",
                    ebb_size_text(size_bytes).text, ebb_size_text(g->summary->limit_bytes).text,
                    g->device);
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

void ebb_memory_note(CUdeviceptr address, size_t size_bytes, ebb_timing timing, bool servable) {
    CUcontext context;
    ebb_gpu *g;
    if (!ebb_the_cuda.recording || !size_bytes || locate(timing, &context, &g) || !g)
        return;
    ebb_gpu_lock(g);
    if (servable && !ebb_the_cuda.running && makes_blocks(g, context)) {
        ebb_block_note(g, address, size_bytes, entry_of(g, context, timing));
        g->pool_bytes += (int64_t)ebb_round_up(size_bytes, EBB_GPU_ALIGNMENT);
    }
    if (!g->open || context == g->order.context)
        count(g, &g->allocations, address, size_bytes);
    if (g->open && !ebb_the_cuda.framework)
        ebb_gpu_note_usage(g, false);
    ebb_gpu_unlock(g);
}

void ebb_memory_note_handle(CUdevice device, uint64_t handle, size_t size_bytes) {
    ebb_gpu *g = ebb_the_cuda.recording ? ebb_gpu_numbered(device) : NULL;
    if (!g)
        return;
    ebb_gpu_lock(g);
    count(g, &g->handles, handle, size_bytes);
    ebb_gpu_unlock(g);
}

static void strike(uint64_t key, bool is_handle) {
    EBB_EACH_GPU (g, ebb_the_cuda.recording ? ebb_the_cuda.present : 0) {
        ebb_gpu_lock(g);
        count(g, is_handle ? &g->handles : &g->allocations, key, 0);
        ebb_gpu_unlock(g);
    }
}

void ebb_memory_note_release(uint64_t handle) {
    strike(handle, true);
}

/* cuMemFree waits for the GPU, and programs count on that. */
static CUresult prepare_to_free(const ebb_gpu *g, ebb_timing timing, bool waiting,
                                CUcontext *context) {
    if (timing.ordered)
        return ebb_context_of(timing.stream, context);
    if (!waiting)
        return CUDA_SUCCESS;
    ebb_visit visit = ebb_driver_enter(g->order.context);
    CUresult result = EBB_CU(cuCtxSynchronize, ) ? CUDA_SUCCESS : ebb_driver_last().result;
    ebb_driver_leave(visit);
    return result;
}

static void free_block(ebb_gpu *g, ebb_gpu_block *block, CUcontext context, ebb_timing timing) {
    if (timing.ordered) {
        ebb_stream_set stream =
            ebb_stream_bit(entry_of(g, context ? context : g->order.context, timing));
        block->streams |= stream;
        if (block->served)
            ebb_pending_note_use(g, block, stream);
    }
    if (!block->served) {
        g->pool_bytes -= (int64_t)ebb_round_up(block->size_bytes, EBB_GPU_ALIGNMENT);
        count(g, &g->allocations, block->address, 0);
    }
    ebb_block_free(g, block);
}

bool ebb_memory_free(CUdeviceptr address, ebb_timing timing, CUresult *result) {
    ebb_gpu_block *block;
    CUcontext context = NULL;
    ebb_gpu *g = ebb_the_cuda.framework ? NULL : ebb_gpu_lock_holder(address, &block);
    if (!g) {
        strike(address, false);
        return false;
    }
    bool served = block->served && block->address == address, capturing = g->captures.count;
    ebb_gpu_unlock(g);
    *result = prepare_to_free(g, timing, served && !capturing, &context);
    if (*result != CUDA_SUCCESS)
        return true;
    ebb_gpu_lock(g);
    block = ebb_block_at(g, address);
    if (block && capturing && !timing.ordered)
        block->streams = EBB_ALL_STREAMS;
    if (block)
        free_block(g, block, context, timing);
    ebb_gpu_unlock(g);
    return served;
}

bool ebb_memory_export(CUdeviceptr address, const char *call) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_gpu_lock_holder(address, &block);
    if (!g)
        return true;
    bool allowed = !block->served;
    if (allowed)
        ebb_block_keep(g, block, EBB_HOLD_EXPORTED);
    else
        ebb_say("%s is refused: memory under a plan or a budget cannot be exported", call);
    ebb_gpu_unlock(g);
    return allowed;
}

void ebb_memory_describe(CUdeviceptr address) {
    if (ebb_origin_now() == EBB_CUDA_FOREIGN)
        ebb_cuda_keep((const void *)(uintptr_t)address);
}
