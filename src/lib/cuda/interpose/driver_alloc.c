#include "lib/cuda/interpose/driver_alloc.h"

#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/device/context_lookup.h"
#include "lib/cuda/device/gpu_stats.h"
#include "lib/cuda/lifecycle/gpu_context.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/cuda/tracking/no_swap.h"
#include "lib/session/alloc_failure.h"

/* Memory is allocated on the stream's GPU, which need not be the current one. */
static CUresult locate(ebb_alloc_ordering ordering, CUcontext *context, ebb_gpu **gpu) {
    CUdevice device = -1;
    CUresult result = ebb_context_of(ordering.stream, context);
    if (result == CUDA_SUCCESS && *context)
        result = ebb_device_of(*context, &device);
    *gpu = result == CUDA_SUCCESS ? ebb_gpu_for_device(device) : NULL;
    return result;
}

static bool makes_blocks(ebb_gpu *g, CUcontext context) {
    return !ebb_the_cuda.framework && !g->captures.count && ebb_gpu_ensure_open(g, context);
}

static uint32_t entry_of(ebb_gpu *g, CUcontext context, ebb_alloc_ordering ordering) {
    return ordering.ordered ? ebb_gpu_stream(g, context, ordering.stream, ordering.per_thread)
                            : EBB_NONE;
}

bool ebb_driver_mem_alloc(CUdeviceptr *address, size_t size_bytes, ebb_alloc_ordering ordering,
                          CUresult *result) {
    CUcontext context;
    ebb_gpu *g;
    if (!ebb_cuda_allocates() || ebb_the_cuda.framework || !address || !size_bytes)
        return false;
    *result = locate(ordering, &context, &g);
    if (!g)
        return *result != CUDA_SUCCESS;
    ebb_gpu_lock(g);
    bool from_runtime = makes_blocks(g, context);
    if (from_runtime)
        *address = ebb_block_alloc(g, size_bytes, entry_of(g, context, ordering));
    if (from_runtime && !*address) {
        *result = ebb_driver_alloc_error();
        if (!ebb_driver_sticky_error())
            ebb_log("out of memory on GPU %d: %s", g->device, ebb_alloc_failure_text());
    }
    ebb_gpu_unlock(g);
    return from_runtime;
}

static void count(ebb_gpu *g, ebb_map *map, uint64_t key, size_t size_bytes) {
    uint32_t before = ebb_map_take(map, key);
    uint32_t units = (uint32_t)ebb_divide_up(size_bytes, EBB_GPU_ALIGNMENT);
    if (units)
        ebb_map_put(map, key, units);
    g->driver_bytes += ((int64_t)units - (before == EBB_NONE ? 0 : before)) * EBB_GPU_ALIGNMENT;
}

void ebb_driver_mem_note_alloc(CUdeviceptr address, size_t size_bytes, ebb_alloc_ordering ordering,
                               bool can_be_block) {
    CUcontext context;
    ebb_gpu *g;
    if (!ebb_cuda_records() || !size_bytes || locate(ordering, &context, &g) || !g)
        return;
    ebb_gpu_lock(g);
    if (can_be_block && !ebb_cuda_allocates() && makes_blocks(g, context)) {
        ebb_block_add_external(g, address, size_bytes, entry_of(g, context, ordering));
        g->pool_bytes += (int64_t)ebb_round_up(size_bytes, EBB_GPU_ALIGNMENT);
    }
    if (!g->open || context == g->sync.context)
        count(g, &g->allocations, address, size_bytes);
    if (g->open && !ebb_the_cuda.framework)
        ebb_gpu_note_usage(g, false);
    ebb_gpu_unlock(g);
}

void ebb_driver_mem_note_handle(CUdevice device, uint64_t handle, size_t size_bytes) {
    ebb_gpu *g = ebb_cuda_records() ? ebb_gpu_for_device(device) : NULL;
    if (!g)
        return;
    ebb_gpu_lock(g);
    count(g, &g->handles, handle, size_bytes);
    ebb_gpu_unlock(g);
}

static void uncount(uint64_t key, bool is_handle) {
    EBB_EACH_GPU (g, ebb_cuda_records() ? ebb_the_cuda.present : 0) {
        ebb_gpu_lock(g);
        count(g, is_handle ? &g->handles : &g->allocations, key, 0);
        ebb_gpu_unlock(g);
    }
}

void ebb_driver_mem_note_release(uint64_t handle) {
    uncount(handle, true);
}

/* cuMemFree synchronizes with the GPU, and programs rely on that. */
static CUresult prepare_to_free(const ebb_gpu *g, ebb_alloc_ordering ordering, bool waiting,
                                CUcontext *context) {
    if (ordering.ordered)
        return ebb_context_of(ordering.stream, context);
    if (!waiting)
        return CUDA_SUCCESS;
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    CUresult result = EBB_CU(cuCtxSynchronize, ) ? CUDA_SUCCESS : ebb_driver_last().result;
    ebb_driver_leave(guard);
    return result;
}

static void free_block(ebb_gpu *g, ebb_gpu_block *block, CUcontext context,
                       ebb_alloc_ordering ordering) {
    if (ordering.ordered) {
        ebb_stream_set stream =
            ebb_stream_bit(entry_of(g, context ? context : g->sync.context, ordering));
        block->streams |= stream;
        if (block->from_runtime)
            ebb_block_uses_add(g, block, stream);
    }
    if (!block->from_runtime) {
        g->pool_bytes -= (int64_t)ebb_round_up(block->size_bytes, EBB_GPU_ALIGNMENT);
        count(g, &g->allocations, block->address, 0);
    }
    ebb_block_free(g, block);
}

bool ebb_driver_mem_free(CUdeviceptr address, ebb_alloc_ordering ordering, CUresult *result) {
    ebb_gpu_block *block;
    CUcontext context = NULL;
    ebb_gpu *g = ebb_the_cuda.framework ? NULL : ebb_gpu_lock_owner(address, &block);
    if (!g) {
        uncount(address, false);
        return false;
    }
    bool from_runtime = block->from_runtime && block->address == address,
         capturing = g->captures.count;
    ebb_gpu_unlock(g);
    *result = prepare_to_free(g, ordering, from_runtime && !capturing, &context);
    if (*result != CUDA_SUCCESS)
        return true;
    ebb_gpu_lock(g);
    block = ebb_block_at(g, address);
    if (block && capturing && !ordering.ordered)
        block->streams = EBB_ALL_STREAMS;
    if (block)
        free_block(g, block, context, ordering);
    ebb_gpu_unlock(g);
    return from_runtime;
}

bool ebb_driver_mem_export(CUdeviceptr address, const char *call) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_gpu_lock_owner(address, &block);
    if (!g)
        return true;
    bool allowed = !block->from_runtime;
    if (allowed)
        ebb_block_keep(g, block, EBB_NO_SWAP_EXPORTED);
    else
        ebb_log("%s is refused: memory under a plan or a budget cannot be exported, because its "
                "pages move; share a copy in host memory instead",
                call);
    ebb_gpu_unlock(g);
    return allowed;
}
