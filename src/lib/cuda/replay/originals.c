#include "lib/cuda/replay/originals.h"

#include "lib/cuda/streams/host_wait.h"
#include "lib/cuda/tracking/ops.h"

#include <string.h>
#include <sys/mman.h>

#define CHUNK_BYTES (16 * EBB_MIB) /* compared at a time */
#define HUGE_PAGE_BYTES (2 * EBB_MIB)

struct ebb_original {
    char *bytes;
    bool pinned;
};

static CUstream handle_of(const ebb_gpu *g, uint32_t stream) {
    return ebb_sync_stream_at(&g->sync, stream)->key.handle;
}

static bool host_can_wait(ebb_gpu *g, uint32_t stream) {
    ebb_use_times uses = {{{ebb_stream_bit(stream), g->sync.tracker.clock}}};
    return ebb_sync_can_order_after(&g->sync, NULL, &uses);
}

/* Even a copy that involves pageable memory may return before it is done. */
static bool copy(CUdeviceptr to, CUdeviceptr from, uint64_t size_bytes, CUstream stream,
                 bool waiting) {
    return EBB_CU(cuMemcpyAsync, to, from, size_bytes, stream) &&
           (!waiting || EBB_CU(cuStreamSynchronize, stream));
}

static char *alloc_pinned(uint64_t size_bytes) {
    void *bytes = NULL;
    return EBB_CU(cuMemHostAlloc, &bytes, size_bytes, 0) ? bytes : NULL;
}

/* Huge pages are faster to fault in. */
static char *alloc_pageable(uint64_t size_bytes) {
    void *bytes;
    if (posix_memalign(&bytes, HUGE_PAGE_BYTES, size_bytes) != 0)
        return NULL;
    madvise(bytes, size_bytes, MADV_HUGEPAGE);
    return bytes;
}

ebb_original *ebb_original_save(ebb_gpu *g, ebb_gpu_block *block, uint32_t stream) {
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    ebb_block_use_outside_op(g, block, stream);
    ebb_original *original = EBB_NEW(ebb_original, 1);
    original->pinned = !host_can_wait(g, stream);
    original->bytes =
        original->pinned ? alloc_pinned(block->size_bytes) : alloc_pageable(block->size_bytes);
    ebb_tracker_begin_work(&g->sync.tracker, ebb_sync_stream_at(&g->sync, stream));
    if (!original->bytes || !copy((uintptr_t)original->bytes, block->address, block->size_bytes,
                                  handle_of(g, stream), !original->pinned)) {
        ebb_original_discard(g, original);
        original = NULL;
    }
    ebb_driver_leave(guard);
    return original;
}

static ebb_check_result compare(const ebb_gpu_block *block, const char *original, CUstream stream) {
    char *chunk = alloc_pageable(EBB_MIN(block->size_bytes, CHUNK_BYTES));
    ebb_check_result found = chunk ? EBB_EQUAL : EBB_NOT_COMPARED;
    for (uint64_t at = 0; found == EBB_EQUAL && at < block->size_bytes; at += CHUNK_BYTES) {
        uint64_t size_bytes = EBB_MIN(block->size_bytes - at, CHUNK_BYTES);
        if (!copy((uintptr_t)chunk, block->address + at, size_bytes, stream, true))
            found = EBB_NOT_COMPARED;
        else if (memcmp(chunk, original + at, size_bytes) != 0)
            found = EBB_DIFFERED;
    }
    free(chunk);
    return found;
}

static bool pin(ebb_original *original, uint64_t size_bytes) {
    char *bytes = alloc_pinned(size_bytes);
    if (!bytes)
        return false;
    memcpy(bytes, original->bytes, size_bytes);
    free(original->bytes);
    *original = (ebb_original){bytes, true};
    return true;
}

ebb_check_result ebb_original_check(ebb_gpu *g, ebb_gpu_block *block, ebb_original *original) {
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    CUstream stream = handle_of(g, g->replay.stream);
    ebb_gpu_op_use_again(g, op);
    ebb_gpu_op_make_resident(g, op);
    bool waiting = host_can_wait(g, g->replay.stream);
    ebb_check_result found = waiting ? compare(block, original->bytes, stream) : EBB_NOT_COMPARED;
    waiting = waiting || (!original->pinned && !pin(original, block->size_bytes));
    if (found != EBB_EQUAL &&
        !copy(block->address, (uintptr_t)original->bytes, block->size_bytes, stream, waiting))
        ebb_driver_abort("put back the original of a rebuilt block");
    ebb_driver_leave(guard);
    return found;
}

void ebb_original_discard(ebb_gpu *g, ebb_original *original) {
    if (original->pinned && original->bytes)
        EBB_PUSH(g->replay.spent_pinned, original->bytes);
    else
        free(original->bytes);
    free(original);
}

void ebb_originals_free_pinned(ebb_gpu *g) {
    if (!g->replay.spent_pinned.count)
        return;
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    bool idle = ebb_sync_try_drain(&g->sync);
    while (idle && g->replay.spent_pinned.count)
        ebb_cu.cuMemFreeHost(g->replay.spent_pinned.at[--g->replay.spent_pinned.count]);
    ebb_driver_leave(guard);
}
