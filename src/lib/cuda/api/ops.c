/* The public API (ebbtide/cuda.h) through which a framework reports its operators and the GPU
 * blocks that they use. */
#include "lib/cuda/tracking/ops.h"
#include "ebbtide/cuda.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/device/context_lookup.h"
#include "lib/cuda/tracking/graph_capture.h"
#include "lib/cuda/tracking/guard.h"
#include "lib/cuda/tracking/no_swap.h"
#include "lib/cuda/tracking/op_recipes.h"
#include "lib/cuda/tracking/peer_access.h"

#include <string.h>

void ebb_cuda_set_origin_callback(ebb_cuda_origin (*origin)(void)) {
    ebb_the_cuda.origin = origin;
}

static void declare_own(ebb_gpu *g, ebb_gpu_block *block, const ebb_access *access, bool outermost,
                        uint32_t stream) {
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    ebb_gpu_op_open(g, op);
    if (g->session.recorded && (outermost || !block->declared || block->last_op != op->number ||
                                access->mode == EBB_WRITE || ebb_uses_recipes))
        EBB_PUSH(ebb_the_gpu_thread->accesses, *access);
    if (!block->declared && block->from_runtime && block->last_op == op->number)
        ebb_gpu_op_note_block(g, op, block); /* a result, whose use is now timed again */
    block->declared = true;
    block->workspace = false;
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
        if (!block) {
            t->not_replayable |= given->accesses[i].address != NULL;
            continue;
        }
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
        ebb_session_record_accesses(ebb_gpu_session(g), t->accesses.at, t->accesses.count);
    t->accesses.count = 0;
    if (stream == EBB_NONE || capturing)
        return;
    t->peer_gpus |= is_peer ? ebb_gpu_bit(g->device) : 0;
    ebb_gpu_op_note_stream(op, stream);
    ebb_gpu_op_make_resident(g, op);
    ebb_gpu_op_use_stream(g, op, stream);
}

/* Blocks that are named for another GPU's stream are kept from then on, so each counts as
 * written. */
static void guard_blocks(ebb_gpu *g, const ebb_cuda_op *given, CUcontext *context) {
    if (ebb_gpu_is_capturing(g, given->stream))
        return;
    *context = *context ? *context : ebb_gpu_stream_context(g, given->stream);
    if (ebb_gpu_is_peer_context(g, *context)) {
        for (size_t i = 0; i < given->count; i++)
            ebb_gpu_expose(g, (uintptr_t)given->accesses[i].address);
        return;
    }
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    ebb_gpu_op_open(g, op);
    ebb_gpu_guard(g, &op->planned, given->accesses, given->count);
}

/* The first block's GPU is handled first, since a NULL stream refers to that GPU. */
static void declare_all(const ebb_cuda_op *given) {
    CUcontext context = NULL;
    ebb_gpu_set open = ebb_the_cuda.open, left = open;
    for (size_t i = 0; left && i < given->count; i++) {
        uint64_t address = (uintptr_t)given->accesses[i].address;
        EBB_EACH_GPU (g, left) {
            if (!ebb_address_bounds_contain(&g->bounds, address))
                continue;
            ebb_gpu_lock(g);
            if (ebb_gpu_find(g, address)) {
                ebb_gpu_op_current(g)->planned.operands =
                    (ebb_operands){given->accesses, given->count};
                if (g->recomputes)
                    guard_blocks(g, given, &context);
                declare_blocks(g, given, i, &context);
                ebb_gpu_op_current(g)->planned.operands = (ebb_operands){0};
                left &= ~ebb_gpu_bit(g->device);
            }
            ebb_gpu_unlock(g);
        }
        if (left == open && address)
            ebb_the_gpu_thread->not_replayable = true;
    }
}

static void copy_text(char copy[EBB_NAME_BYTES + 1], const char *text) {
    *(char *)mempcpy(copy, text, strnlen(text, EBB_NAME_BYTES)) = '\0';
}

void ebb_cuda_op_begin(const ebb_cuda_op *given) {
    if (!ebb_cuda_is_active())
        return;
    ebb_gpu_thread *t = ebb_gpu_thread_get();
    if (t->depth++ == 0) {
        const char *name = given->name ? given->name : "op";
        t->not_replayable = false;
        t->name_hash = ebb_hash_text(name, EBB_NAME_BYTES);
        copy_text(t->name, name);
        if (ebb_cuda_records())
            copy_text(t->site, given->site ? given->site : "");
    }
    declare_all(given);
}

void ebb_cuda_op_end(void) {
    if (!ebb_cuda_is_active())
        return;
    ebb_gpu_thread *t = ebb_gpu_thread_get();
    if (!t->depth || --t->depth)
        return;
    ebb_gpu_set open = t->open;
    EBB_EACH_GPU (g, open) {
        ebb_gpu_lock(g);
        if (t->offered)
            ebb_op_recipe_submit(g, t);
        t->offered = false; /* an op on several GPUs is replayed on none */
        ebb_gpu_op_close(g, ebb_gpu_op_current(g));
        ebb_gpu_unlock(g);
    }
    EBB_EACH_GPU (g, t->peer_gpus)
        ebb_gpu_op_current(g)->unmapped_operand = false;
    t->peer_gpus = 0;
    t->offered = false;
    if (t->recipe.replay || t->recipe.release)
        ebb_op_recipe_release(t);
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
