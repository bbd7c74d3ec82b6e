#include "lib/cuda/replay/recompute_hooks.h"

#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/backend/busy_pages.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/replay/originals.h"
#include "lib/cuda/replay/workspaces.h"
#include "lib/cuda/streams/host_wait.h"
#include "lib/cuda/streams/stream_wait.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/cuda/tracking/ops.h"

static ebb_gpu_block *block_at_offset(const ebb_gpu *g, uint64_t offset_bytes) {
    return ebb_block_at(g, g->vmm.base + offset_bytes);
}

static void lock(ebb_recompute *rc) {
    ebb_gpu_lock(rc->context);
}

static void unlock(ebb_recompute *rc) {
    ebb_gpu_unlock(rc->context);
}

/* The thread may be in the middle of an op or of a hook, so the replay gets a thread state of its
 * own, and its driver calls pass through the wrappers again. */
static ebb_open_op *begin_replay(ebb_recompute *rc, uint32_t stream) {
    ebb_gpu *g = rc->context;
    ebb_gpu_replay *replay = &g->replay;
    replay->stream = stream;
    replay->interrupted = ebb_gpu_thread_get();
    replay->context = ebb_driver_enter(g->sync.context);
    replay->in_collective = ebb_in_collective;
    replay->collective_declares_buffers = ebb_collective_declares_buffers;
    ebb_in_collective = ebb_collective_declares_buffers = false;
    ebb_the_caller = EBB_CALLER_NONE;
    ebb_the_gpu_thread = ebb_gpu_thread_for_replays(replay->interrupted);
    ebb_the_gpu_thread->depth = 1;
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    ebb_gpu_op_open(g, op);
    ebb_gpu_op_use_stream(g, op, stream);
    return &op->planned;
}

static void note_uses(ebb_recompute *rc) {
    ebb_gpu *g = rc->context;
    EBB_EACH (place, rc->places) {
        ebb_gpu_block *block = block_at_offset(g, place->at);
        ebb_block_uses_note_replay(g, block, g->replay.stream, place->fills_block);
        if (place->operand.role == EBB_AS_TEMPORARY && place->given && !place->returned)
            block->for_replays = block->declared = false; /* a library's new workspace */
    }
}

/* Other streams wait for the replay as they do for a stream that has freed a block. The next kernel
 * does not expect this one to write its inputs, so it may not be a dependent launch either. */
static void order_later_work(ebb_gpu *g) {
    ebb_sync_note_free(&g->sync, ebb_stream_bit(g->replay.stream));
    ebb_sync_note_reuse(&g->sync);
}

static void end_replay(ebb_recompute *rc) {
    ebb_gpu *g = rc->context;
    const ebb_gpu_replay *replay = &g->replay;
    ebb_workspaces_restore(g);
    note_uses(rc);
    uint64_t number = ebb_gpu_op_current(g)->number;
    ebb_gpu_op_close(g, ebb_gpu_op_current(g));
    order_later_work(g);
    ebb_the_gpu_thread = replay->interrupted;
    ebb_in_collective = replay->in_collective;
    ebb_collective_declares_buffers = replay->collective_declares_buffers;
    ebb_driver_leave(replay->context);
    const ebb_gpu_op *op = ebb_gpu_op_current(g);
    EBB_EACH (used, op->used) /* they still count as declared */
        if (g->blocks.at[*used].last_op == number)
            g->blocks.at[*used].last_op = op->number;
}

static void *alloc(ebb_recompute *rc, uint64_t size_bytes) {
    ebb_gpu_block *block = ebb_block_alloc_scratch(rc->context, size_bytes);
    return block ? (void *)(uintptr_t)block->address : NULL;
}

static bool can_reuse_pages(ebb_gpu *g, const ebb_gpu_block *block) {
    const ebb_stream_state *stream = ebb_sync_stream_at(&g->sync, g->replay.stream);
    for (ebb_page_range range = ebb_block_pages(g, block);
         g->sync.tracker.has_pending_deps && range.first < range.end; range.first++)
        if (!ebb_busy_pages_can_reuse(g, range.first, stream))
            return false;
    return true;
}

/* If blocked work is using the block's frames, the plan is left, and the block gets others. But a
 * busy frame that has no other address stays with it, and then the replay must wait. */
static bool restore(ebb_recompute *rc, void *address) {
    ebb_gpu *g = rc->context;
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    ebb_gpu_block *block = ebb_block_at(g, (uintptr_t)address);
    if (ebb_runtime_is_on_plan(rc->runtime) && !can_reuse_pages(g, block))
        ebb_runtime_detach(rc->runtime, EBB_BUSY_PAGE_MISMATCH);
    if (!ebb_runtime_restore(rc->runtime, &op->planned, address))
        return false;
    ebb_sync_note_reuse(&g->sync);
    block->streams |= ebb_stream_bit(g->replay.stream);
    block->dropped = false;
    block->last_op = op->number;
    block->allocated_on = (uint16_t)g->replay.stream;
    block->allocated_at = g->sync.tracker.clock;
    ebb_gpu_op_note_block(g, op, block);
    ebb_gpu_op_use_stream(g, op, g->replay.stream);
    ebb_stream_state *stream = ebb_sync_stream_at(&g->sync, g->replay.stream);
    for (ebb_page_range range = ebb_block_pages(g, block);
         ebb_sync_has_skipped_waits(stream) && range.first < range.end; range.first++)
        ebb_sync_wait_for_uses(&g->sync, stream, ebb_page_uses_of_memory(&g->pending, range.first),
                               EBB_ALL_STREAMS);
    return true;
}

/* A source that does not fit is read from host memory, if that can be mapped. */
static void use(ebb_recompute *rc, const ebb_extent *blocks, size_t count) {
    ebb_gpu *g = rc->context;
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    for (size_t i = 0; i < count; i++) {
        ebb_gpu_block *block = block_at_offset(g, blocks[i].offset_bytes);
        block->streams |= ebb_stream_bit(g->replay.stream);
        ebb_gpu_op_use(g, op, block);
    }
    rc->runtime->rebuilding = !g->host_pool.mappable;
    ebb_gpu_op_make_resident(g, op);
    rc->runtime->rebuilding = false;
    ebb_gpu_op_use_stream(g, op, g->replay.stream);
}

static void free_block(ebb_recompute *rc, void *address) {
    ebb_block_release(rc->context, ebb_block_at(rc->context, (uintptr_t)address));
}

/* Without a framework, nothing reports the addresses that the program has given away. */
static bool is_exposed(ebb_recompute *rc, ebb_extent extent) {
    const ebb_gpu_block *block = block_at_offset(rc->context, extent.offset_bytes);
    return !ebb_the_cuda.framework || block->kept || block->scanned || block->peer_accessed;
}

static uint32_t writers_stream(const ebb_recompute *rc, ebb_extent extent) {
    const ebb_tracked_block *tracked = ebb_lineage_find(&rc->lineage, extent.offset_bytes);
    return rc->lineage.ops.at[tracked->writers.at[tracked->writers.count - 1]].stream;
}

/* The rebuild would have to wait for the block's uses on other streams. */
static bool can_drop(ebb_recompute *rc, ebb_extent extent) {
    ebb_gpu *g = rc->context;
    if (!g->sync.tracker.has_pending_deps)
        return true;
    ebb_use_times uses = ebb_block_uses(g, block_at_offset(g, extent.offset_bytes));
    return ebb_sync_can_order_after(
        &g->sync, ebb_sync_stream_at(&g->sync, writers_stream(rc, extent)), &uses);
}

static void *save(ebb_recompute *rc, ebb_extent extent) {
    return ebb_original_save(rc->context, block_at_offset(rc->context, extent.offset_bytes),
                             writers_stream(rc, extent));
}

/* A step in which some block could not be compared does not count as checked. */
static bool check(ebb_recompute *rc, ebb_extent extent, void *copy) {
    ebb_gpu *g = rc->context;
    ebb_worker *w = ebb_recompute_worker(rc);
    ebb_check_result found = ebb_original_check(g, block_at_offset(g, extent.offset_bytes), copy);
    if (found == EBB_NOT_COMPARED)
        w->checked_steps[w->part] = 0;
    return found != EBB_DIFFERED;
}

static void discard(ebb_recompute *rc, void *copy) {
    ebb_original_discard(rc->context, copy);
}

/* When validating, a hidden access to the block faults until its slot is filled again. */
static void dropping(ebb_recompute *rc, void *address) {
    ebb_gpu *g = rc->context;
    ebb_gpu_block *block = ebb_block_at(g, (uintptr_t)address);
    ebb_block_uses_note_free(g, block);
    block->dropped = true;
    ebb_sync_note_free(&g->sync, block->streams | g->unknown_use_streams);
    if (!g->validating)
        return;
    ebb_arena *arena = &ebb_recompute_worker(rc)->executor.arena;
    uint32_t slot = ebb_map_get(&arena->slot_by_offset, ebb_gpu_extent(g, block).offset_bytes);
    if (slot == EBB_NONE) /* a block in the heap is unmapped anyway */
        return;
    ebb_page_range range = ebb_arena_pages(arena, slot);
    g->backend.unmap(&g->backend, range.first, range.end - range.first);
    arena->slots[slot].mapped_in = 0;
}

static void banned(ebb_recompute *rc) {
    ebb_autoplan_note_ban(&((ebb_gpu *)rc->context)->session.autoplan);
}

void ebb_gpu_start_recompute(ebb_gpu *g) {
    static const ebb_recompute_hooks hooks = {
        lock,    unlock,  begin_replay,         end_replay,           alloc,
        restore, use,     free_block,           is_exposed,           save,
        check,   discard, .can_drop = can_drop, .dropping = dropping, .banned = banned};
    ebb_recompute_init(&g->session.recompute, &g->session.runtime, &hooks, g);
}

/* Releasing a recipe may call the library, so the state is taken out from under the lock. */
void ebb_gpu_stop_recompute(ebb_gpu *g) {
    ebb_recompute *rc = &g->session.recompute;
    ebb_gpu_lock(g);
    if (g->recomputes) {
        ebb_recompute_begin_turn(rc);
        ebb_recompute_end_turn(rc);
    }
    EBB_EACH (block, rc->lineage.blocks)
        ebb_recompute_discard_original(rc, block);
    ebb_recompute stopped = *rc;
    *rc = (ebb_recompute){0};
    g->recomputes = false;
    ebb_the_cuda.recomputing &= ~ebb_gpu_bit(g->device);
    ebb_gpu_unlock(g);
    ebb_recompute_free(&stopped);
}
