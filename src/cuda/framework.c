/* The public API for frameworks. */
#include "ebbtide/cuda.h"

#include "cuda/blocks.h"
#include "cuda/graphs.h"
#include "cuda/ops.h"
#include "cuda/piloting.h"
#include "runtime/settings.h"

#include <stdio.h>

unsigned ebb_cuda_attach(void) {
    if (!ebb_gpu_wake())
        return 0;
    ebb_the_gpu.framework = true;
    return (ebb_settings_get()->recording ? EBB_CUDA_RECORDING : 0) |
           (ebb_the_gpu.running ? EBB_CUDA_RUNNING : 0);
}

static uint32_t entry_of(ebb_gpu *g, void *stream) {
    return ebb_gpu_stream(g, g->order.context, stream, false);
}

static bool takes_blocks(ebb_gpu *g, int device, void *stream) {
    return (g->open || !g->captures.count) && ebb_gpu_adopt(g, NULL, device) &&
           !ebb_gpu_is_capturing(g, stream);
}

ebb_cuda_answer ebb_cuda_alloc(int device, size_t size_bytes, void *stream, void **block) {
    ebb_cuda_answer answer = EBB_CUDA_DECLINED;
    *block = NULL;
    if (!ebb_the_gpu.active || !ebb_the_gpu.running || !size_bytes)
        return answer;
    ebb_gpu *g = ebb_gpu_lock();
    if (takes_blocks(g, device, stream)) {
        *block = (void *)(uintptr_t)ebb_block_alloc(g, size_bytes, entry_of(g, stream));
        answer = *block ? EBB_CUDA_SERVED : EBB_CUDA_EXHAUSTED;
    }
    ebb_gpu_unlock(g);
    return answer;
}

static size_t free_block(const void *address, bool served) {
    if (!ebb_the_gpu.open)
        return 0;
    ebb_gpu *g = ebb_gpu_lock();
    ebb_gpu_block *block = ebb_block_at(g, (uintptr_t)address);
    size_t size_bytes = block && block->served == served ? block->size_bytes : 0;
    if (size_bytes)
        ebb_block_free(g, block);
    ebb_gpu_unlock(g);
    return size_bytes;
}

size_t ebb_cuda_free(void *block) {
    return free_block(block, true);
}

void ebb_cuda_note_free(const void *block) {
    free_block(block, false);
}

size_t ebb_cuda_find(const void *address, void **beginning) {
    ebb_gpu *g = ebb_gpu_lock();
    const ebb_gpu_block *block = ebb_gpu_find(g, (uintptr_t)address);
    size_t size_bytes = block && block->served ? block->size_bytes : 0;
    if (size_bytes && beginning)
        *beginning = (void *)(uintptr_t)block->address;
    ebb_gpu_unlock(g);
    return size_bytes;
}

void ebb_cuda_use_on(const void *address, void *stream) {
    ebb_gpu *g = ebb_gpu_lock();
    ebb_gpu_block *block = g->active ? ebb_gpu_find(g, (uintptr_t)address) : NULL;
    if (block) {
        ebb_stream_set bit = ebb_stream_bit(entry_of(g, stream));
        if (block->streams & ~bit)
            ebb_block_share(g, block);
        block->streams |= bit;
    }
    ebb_gpu_unlock(g);
}

void ebb_cuda_keep(const void *address) {
    ebb_gpu *g = ebb_gpu_lock();
    ebb_gpu_block *block = g->active ? ebb_gpu_find(g, (uintptr_t)address) : NULL;
    if (block)
        ebb_block_keep(g, block, EBB_HOLD_EXPORTED);
    ebb_gpu_unlock(g);
}

void ebb_cuda_note_alloc(int device, const void *block, size_t size_bytes, void *stream) {
    if (!ebb_the_gpu.active || ebb_the_gpu.running || !size_bytes)
        return;
    ebb_gpu *g = ebb_gpu_lock();
    if (takes_blocks(g, device, stream))
        ebb_block_note(g, (uintptr_t)block, size_bytes, entry_of(g, stream));
    ebb_gpu_unlock(g);
}

void ebb_cuda_note_pool(int device, int64_t change_bytes) {
    if (!ebb_the_gpu.active || ebb_the_gpu.running)
        return;
    ebb_gpu *g = ebb_gpu_lock();
    if (g->open ? device == g->device : takes_blocks(g, device, NULL)) {
        g->pool_bytes += change_bytes;
        ebb_gpu_note_usage(g, false);
    }
    ebb_gpu_unlock(g);
}

static void name_blocks(ebb_gpu *g, ebb_gpu_op *op, const ebb_cuda_op *given) {
    uint32_t stream = EBB_NONE;
    bool capturing = ebb_gpu_is_capturing(g, given->stream);
    for (size_t i = 0; i < given->count; i++) {
        ebb_gpu_block *block = ebb_gpu_find(g, (uintptr_t)given->accesses[i].address);
        if (!block)
            continue;
        stream = stream == EBB_NONE ? entry_of(g, given->stream) : stream;
        block->streams |= ebb_stream_bit(stream);
        if (capturing) {
            ebb_capture_block(g, block);
            continue;
        }
        ebb_op_open(g, op);
        if (g->recording && (op->depth == 1 || !block->named || block->met_in != op->number))
            ebb_record_device_accesses(&given->accesses[i], 1);
        block->named = true;
        ebb_op_use(g, op, block);
        ebb_op_note_kernel(g, block, stream);
    }
    if (stream == EBB_NONE || capturing)
        return;
    ebb_op_gather(g, op);
    ebb_op_work_on(g, op, stream);
}

void ebb_cuda_op_begin(const ebb_cuda_op *given) {
    if (!ebb_the_gpu.active)
        return;
    ebb_gpu_op *op = ebb_op_own();
    if (op->depth++ == 0) {
        const char *name = given->name ? given->name : "op";
        op->name_hash = ebb_hash_text(name, EBB_NAME_BYTES);
        if (ebb_the_gpu.recording) {
            snprintf(op->name, sizeof op->name, "%s", name);
            snprintf(op->site, sizeof op->site, "%s", given->site ? given->site : "");
        }
    }
    if (!given->count || !ebb_the_gpu.open)
        return;
    ebb_gpu *g = ebb_gpu_lock();
    name_blocks(g, op, given);
    ebb_gpu_unlock(g);
}

void ebb_cuda_op_end(void) {
    if (!ebb_the_gpu.active)
        return;
    ebb_gpu_op *op = ebb_op_own();
    if (!op->depth || --op->depth || !op->number)
        return;
    ebb_gpu *g = ebb_gpu_lock();
    ebb_op_close(g, op);
    ebb_gpu_unlock(g);
    ebb_gpu_steer(g);
}

void ebb_cuda_get_usage(ebb_cuda_usage *usage) {
    const ebb_gpu *g = &ebb_the_gpu;
    *usage = (ebb_cuda_usage){.device = -1};
    if (g->open)
        *usage = (ebb_cuda_usage){g->device, g->cuda.space.held_bytes,
                                  g->running ? g->summary->limit_bytes : 0};
}

void ebb_cuda_trim(void) {
    ebb_gpu *g = ebb_gpu_lock();
    if (g->running && g->open && !ebb_gpu_is_capturing(g, NULL)) {
        ebb_visit visit = ebb_driver_enter(g->order.context);
        ebb_pager_trim(&g->runtime.pager);
        EBB_EACH (frame, g->runtime.pager.vacant)
            ebb_space_release(&g->cuda.space, *frame);
        ebb_driver_leave(visit);
    }
    ebb_gpu_unlock(g);
}
