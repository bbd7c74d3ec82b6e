/* The public API (ebbtide/cuda.h) through which a framework allocates or reports its GPU blocks. */
#include "ebbtide/cuda.h"

#include "lib/cuda/lifecycle/autoplan_hooks.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/cuda/tracking/graph_capture.h"
#include "lib/cuda/tracking/ops.h"
#include "lib/cuda/tracking/peer_access.h"
#include "lib/recorder/recorder.h"
#include "lib/runtime/settings.h"

#include <string.h>

unsigned ebb_cuda_attach(void) {
    if (!ebb_cuda_read_settings())
        return 0;
    ebb_the_cuda.framework = true;
    return (ebb_settings_get()->recording ? EBB_CUDA_RECORDING : 0) |
           (ebb_the_cuda.running ? EBB_CUDA_RUNNING : 0);
}

void ebb_cuda_set_origin_callback(ebb_cuda_origin (*origin)(void)) {
    ebb_the_cuda.origin = origin;
}

/* Querying the driver at every op would be slow, so it is done only if there are several GPUs. */
static CUcontext ebb_gpu_stream_context(const ebb_gpu *g, void *stream) {
    CUcontext context = NULL;
    if (ebb_the_cuda.present == 1 || !stream || stream == CU_STREAM_LEGACY ||
        stream == CU_STREAM_PER_THREAD)
        return g->sync.context;
    EBB_EACH (known, g->sync.tracker.streams)
        if (known->key.handle == stream)
            return known->key.context;
    if (!EBB_CU(cuStreamGetCtx, stream, &context) &&
        ebb_driver_last().result != CUDA_ERROR_NOT_SUPPORTED && ebb_the_cuda.running)
        ebb_driver_abort("learn which GPU a stream is on");
    return context ? context : g->sync.context;
}

static uint32_t entry_of(ebb_gpu *g, void *stream) {
    return ebb_gpu_stream(g, ebb_gpu_stream_context(g, stream), stream, false);
}

static bool ebb_gpu_is_peer_context(const ebb_gpu *g, CUcontext context) {
    CUdevice device;
    return context != g->sync.context &&
           (ebb_device_of(context, &device) != CUDA_SUCCESS || device != g->device);
}

/* The GPU, locked, if it accepts new blocks now; otherwise NULL. */
static ebb_gpu *lock_for_blocks(int device, void *stream) {
    ebb_gpu *g = ebb_gpu_for_device(device);
    if (!g)
        return NULL;
    ebb_gpu_lock(g);
    if ((g->open || !g->captures.count) && ebb_gpu_ensure_open(g, NULL) &&
        !ebb_gpu_is_capturing(g, stream))
        return g;
    ebb_gpu_unlock(g);
    return NULL;
}

ebb_cuda_answer ebb_cuda_alloc(int device, size_t size_bytes, void *stream, void **block) {
    *block = NULL;
    bool allocating = ebb_the_cuda.active && ebb_the_cuda.running && size_bytes;
    ebb_gpu *g = allocating ? lock_for_blocks(device, stream) : NULL;
    if (!g)
        return EBB_CUDA_DECLINED;
    *block = (void *)(uintptr_t)ebb_block_alloc(g, size_bytes, entry_of(g, stream));
    bool recording = ebb_the_cuda.recording && ebb_recorder_is_writing();
    atomic_store_explicit(&g->knows_results, ebb_runtime_is_on_plan(&g->runtime) && !recording,
                          memory_order_relaxed);
    ebb_gpu_unlock(g);
    return *block ? EBB_CUDA_SERVED : EBB_CUDA_EXHAUSTED;
}

static size_t free_block(const void *address, bool from_runtime) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_gpu_lock_owner((uintptr_t)address, &block);
    if (!g)
        return 0;
    size_t size_bytes = block->address == (uintptr_t)address && block->from_runtime == from_runtime
                            ? block->size_bytes
                            : 0;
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
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_gpu_lock_owner((uintptr_t)address, &block);
    if (!g)
        return 0;
    size_t size_bytes = block->from_runtime ? block->size_bytes : 0;
    if (size_bytes && beginning)
        *beginning = (void *)(uintptr_t)block->address;
    ebb_gpu_unlock(g);
    return size_bytes;
}

int ebb_cuda_device_of(const void *address) {
    const ebb_gpu *g = ebb_gpu_that_allocated((uintptr_t)address);
    return g ? g->device : -1;
}

void ebb_cuda_use_on(const void *address, void *stream) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_the_cuda.active ? ebb_gpu_lock_owner((uintptr_t)address, &block) : NULL;
    if (!g)
        return;
    uint32_t entry = entry_of(g, stream);
    if (ebb_gpu_is_peer_context(g, ebb_sync_stream_at(&g->sync, entry)->key.context))
        ebb_block_keep(g, block, EBB_NO_SWAP_EXPORTED);
    else if (block->streams & ~ebb_stream_bit(entry))
        ebb_block_mark_multi_stream(g, block);
    block->streams |= ebb_stream_bit(entry);
    ebb_gpu_unlock(g);
}

void ebb_cuda_keep(const void *address) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_the_cuda.active ? ebb_gpu_lock_owner((uintptr_t)address, &block) : NULL;
    if (!g)
        return;
    ebb_block_keep(g, block, EBB_NO_SWAP_EXPORTED);
    ebb_gpu_unlock(g);
}

void ebb_cuda_note_alloc(int device, const void *block, size_t size_bytes, void *stream) {
    bool noting = ebb_the_cuda.active && !ebb_the_cuda.running && size_bytes;
    ebb_gpu *g = noting ? lock_for_blocks(device, stream) : NULL;
    if (!g)
        return;
    ebb_block_add_external(g, (uintptr_t)block, size_bytes, entry_of(g, stream));
    ebb_gpu_unlock(g);
}

void ebb_cuda_note_pool(int device, int64_t change_bytes) {
    ebb_gpu *g = ebb_the_cuda.active && !ebb_the_cuda.running ? ebb_gpu_for_device(device) : NULL;
    if (!g)
        return;
    ebb_gpu_lock(g);
    if (g->open || (!g->captures.count && ebb_gpu_ensure_open(g, NULL))) {
        g->pool_bytes += change_bytes;
        ebb_gpu_note_usage(g, false);
    }
    ebb_gpu_unlock(g);
}

static void declare_own(ebb_gpu *g, ebb_gpu_block *block, const ebb_access *access, bool outermost,
                        uint32_t stream) {
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    ebb_gpu_op_open(g, op);
    if (ebb_the_cuda.recording && (outermost || !block->declared || block->last_op != op->number ||
                                   access->mode == EBB_WRITE))
        EBB_PUSH(ebb_the_gpu_thread->accesses, *access);
    block->declared = true;
    ebb_gpu_op_use(g, op, block);
    ebb_block_note_kernel_stream(g, block, stream);
}

/* `context` is that of the op's stream, or NULL until the first block is found. */
static void declare_blocks(ebb_gpu *g, const ebb_cuda_op *given, size_t from, CUcontext *context) {
    ebb_gpu_thread *t = ebb_gpu_thread_get();
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    uint32_t stream = EBB_NONE;
    bool capturing = ebb_gpu_is_capturing(g, given->stream), is_peer = false;
    bool outermost = t->depth == 1 || !op->number;
    for (size_t i = from + 1; i < given->count; i++)
        ebb_gpu_prefetch(g, (uintptr_t)given->accesses[i].address);
    for (size_t i = from; i < given->count; i++) {
        ebb_gpu_block *block = ebb_gpu_find(g, (uintptr_t)given->accesses[i].address);
        if (!block)
            continue;
        if (stream == EBB_NONE) {
            *context = *context ? *context : ebb_gpu_stream_context(g, given->stream);
            stream = ebb_gpu_stream(g, *context, given->stream, false);
            is_peer = ebb_gpu_is_peer_context(g, *context);
        }
        block->streams |= ebb_stream_bit(stream);
        if (capturing)
            ebb_capture_block(g, block);
        else if (is_peer)
            ebb_peers_use(g, block, stream);
        else
            declare_own(g, block, &given->accesses[i], outermost, stream);
        if (is_peer) /* the peer's launches may not show it */
            ebb_block_keep(g, block, EBB_NO_SWAP_EXPORTED);
    }
    if (t->accesses.count)
        ebb_record_device_accesses(g->device, t->accesses.at, t->accesses.count);
    t->accesses.count = 0;
    if (stream == EBB_NONE || capturing)
        return;
    t->peer_gpus |= is_peer ? ebb_gpu_bit(g->device) : 0;
    ebb_gpu_op_make_resident(g, op);
    ebb_gpu_op_use_stream(g, op, stream);
}

/* The first block's GPU is handled first, since a NULL stream refers to that GPU. */
static void declare_all(const ebb_cuda_op *given) {
    CUcontext context = NULL;
    ebb_gpu_set left = ebb_the_cuda.open;
    for (size_t i = 0; left && i < given->count; i++) {
        uint64_t address = (uintptr_t)given->accesses[i].address;
        EBB_EACH_GPU (g, left) {
            if (!ebb_address_bounds_contain(&g->bounds, address))
                continue;
            ebb_gpu_lock(g);
            if (ebb_gpu_find(g, address)) {
                declare_blocks(g, given, i, &context);
                left &= ~ebb_gpu_bit(g->device);
            }
            ebb_gpu_unlock(g);
        }
    }
}

static void copy_text(char copy[EBB_NAME_BYTES + 1], const char *text) {
    *(char *)mempcpy(copy, text, strnlen(text, EBB_NAME_BYTES)) = '\0';
}

void ebb_cuda_op_begin(const ebb_cuda_op *given) {
    if (!ebb_the_cuda.active)
        return;
    ebb_gpu_thread *t = ebb_gpu_thread_get();
    if (t->depth++ == 0) {
        const char *name = given->name ? given->name : "op";
        t->name_hash = ebb_hash_text(name, EBB_NAME_BYTES);
        if (ebb_the_cuda.recording) {
            copy_text(t->name, name);
            copy_text(t->site, given->site ? given->site : "");
        }
    }
    declare_all(given);
}

void ebb_cuda_op_end(void) {
    if (!ebb_the_cuda.active)
        return;
    ebb_gpu_thread *t = ebb_gpu_thread_get();
    if (!t->depth || --t->depth)
        return;
    ebb_gpu_set open = t->open;
    EBB_EACH_GPU (g, open) {
        ebb_gpu_lock(g);
        ebb_gpu_op_close(g, ebb_gpu_op_current(g));
        ebb_gpu_unlock(g);
    }
    EBB_EACH_GPU (g, t->peer_gpus)
        ebb_gpu_op_current(g)->unmapped_operand = false;
    t->peer_gpus = 0;
    EBB_EACH_GPU (g, open)
        ebb_gpu_poll_autoplan(g);
}

int ebb_cuda_wants_results(void) {
    ebb_gpu_set open = ebb_the_cuda.open;
    EBB_EACH_GPU (g, open)
        if (!atomic_load_explicit(&g->knows_results, memory_order_relaxed))
            return true;
    return !open;
}

void ebb_cuda_get_usage_on(int device, ebb_cuda_usage *usage) {
    *usage = (ebb_cuda_usage){.device = -1};
    EBB_EACH_GPU (g, ebb_the_cuda.open & ebb_gpu_bit(device))
        *usage = (ebb_cuda_usage){device, g->cuda.vmm.held_bytes,
                                  ebb_the_cuda.running ? g->stats->limit_bytes : 0};
}

void ebb_cuda_get_usage(ebb_cuda_usage *usage) {
    ebb_cuda_get_usage_on(ebb_the_cuda.first, usage);
}

static void trim(ebb_gpu *g) {
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    ebb_pager_trim(&g->runtime.pager);
    EBB_EACH (frame, g->runtime.pager.free_frames)
        ebb_vmm_release(&g->cuda.vmm, *frame);
    ebb_driver_leave(guard);
}

void ebb_cuda_trim(void) {
    EBB_EACH_GPU (g, ebb_the_cuda.running ? ebb_the_cuda.open : 0) {
        ebb_gpu_lock(g);
        if (g->open && !ebb_gpu_is_capturing(g, NULL))
            trim(g);
        ebb_gpu_unlock(g);
    }
}
