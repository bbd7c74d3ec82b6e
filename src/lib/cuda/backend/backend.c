#include "lib/cuda/backend/backend.h"

#include "base/numbers.h"
#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/backend/busy_pages.h"
#include "lib/cuda/backend/overlapped_moves.h"
#include "lib/cuda/backend/page_memory.h"
#include "lib/cuda/backend/seen_pages.h"
#include "lib/cuda/device/process.h"
#include "lib/cuda/streams/host_wait.h"
#include "lib/cuda/streams/stream_wait.h"

struct ebb_copy {
    ebb_copy_event copy_event;
    ebb_pages pages;
};

static ebb_gpu *gpu_of(ebb_backend *backend) {
    return (ebb_gpu *)((char *)backend - offsetof(ebb_gpu, backend));
}

/* Does the deferred unmaps in this range, waiting if necessary, and any others that need no
 * wait. */
static void unmap_deferred(ebb_gpu *g, uint32_t first, uint32_t count) {
    for (size_t i = g->deferred_unmaps.count; i-- > 0;) {
        uint32_t page = g->deferred_unmaps.at[i];
        if (page - first >= count && ebb_busy_pages_contains(g, page, false))
            continue;
        ebb_pages_wait_and_unmap(g, page, 1);
        ebb_pages_free_copies(g, page, 1);
        g->deferred_unmaps.at[i] = g->deferred_unmaps.at[--g->deferred_unmaps.count];
    }
}

void ebb_cuda_backend_unmap_deferred(ebb_gpu *g) {
    if (!g->deferred_unmaps.count)
        return;
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    unmap_deferred(g, 0, 0);
    ebb_driver_leave(guard);
}

/* For pages that are not seen. The GPU is drained before the first piece, and nothing else runs
 * until the last is done. Blocked work may resume at any moment, so then a move is one piece. The
 * piece after the last is empty. */
static ebb_pages piece_at(const ebb_gpu *g, ebb_pages pages, uint32_t done) {
    uint32_t pieces = g->sync.tracker.has_pending_deps ? 1 : EBB_PIECES_PER_MOVE;
    uint32_t count = EBB_MIN((uint32_t)ebb_divide_up(pages.count, pieces), pages.count - done);
    return (ebb_pages){pages.first + done, count, pages.frames + done};
}

static ebb_pages piece_after(const ebb_gpu *g, ebb_pages pages, ebb_pages piece) {
    return piece_at(g, pages, piece.first + piece.count - pages.first);
}

static bool queue_piece(ebb_gpu *g, ebb_direction direction, ebb_pages piece, bool is_first) {
    if (is_first)
        ebb_busy_pages_wait(g, piece.first, piece.count, true);
    ebb_sync_begin_copy(&g->sync, direction, NULL);
    return ebb_pages_queue_copy(g, direction, piece);
}

/* Allocates host copies for all the pages, and fills those of the first piece. */
static bool begin_copy_out(ebb_gpu *g, ebb_pages pages, ebb_pages piece) {
    if (!ebb_pages_alloc_copies(g, pages))
        return false;
    bool queued = queue_piece(g, EBB_OUT, piece, true);
    ebb_sync_finish_copies(&g->sync);
    if (!queued)
        ebb_pages_free_copies(g, pages.first, pages.count);
    return queued;
}

/* Remaps a piece that has been copied out, while the next is copied. */
static bool remap_piece_out(ebb_gpu *g, ebb_pages piece, ebb_pages next) {
    bool queued = !next.count || queue_piece(g, EBB_OUT, next, false);
    if (next.count)
        ebb_pages_unmap_idle(g, piece.first, piece.count);
    bool mapped = ebb_pages_map_onto_copies(g, piece.first, piece.count);
    if (!mapped)
        ebb_driver_log("map a block onto its copy in host memory");
    ebb_sync_finish_copies(&g->sync);
    return queued && mapped;
}

static bool move_out(ebb_gpu *g, ebb_pages pages) {
    ebb_pages piece = piece_at(g, pages, 0);
    if (!begin_copy_out(g, pages, piece))
        return false;
    bool moved = true;
    for (ebb_pages next; moved && piece.count; piece = next) {
        next = piece_after(g, pages, piece);
        moved = remap_piece_out(g, piece, next);
    }
    if (moved)
        return true;
    ebb_pages_free_copies(g, pages.first, pages.count);
    if (!ebb_pages_map_onto_frames(g, pages))
        ebb_driver_abort("map a block back onto the GPU's memory");
    return false;
}

static bool move_in(ebb_gpu *g, ebb_pages pages) {
    ebb_pages piece = piece_at(g, pages, 0);
    if (!ebb_pages_map_onto_frames(g, piece))
        return false;
    bool moved = queue_piece(g, EBB_IN, piece, true);
    while (moved && (piece = piece_after(g, pages, piece)).count) {
        ebb_pages_unmap_idle(g, piece.first, piece.count);
        moved = ebb_pages_map_onto_frames(g, piece) && queue_piece(g, EBB_IN, piece, false);
    }
    ebb_sync_finish_copies(&g->sync);
    if (moved)
        ebb_pages_free_copies(g, pages.first, pages.count);
    else
        ebb_pages_restore_copies(g, pages.first, pages.count);
    return moved;
}

/* The block is unmapped for as long as a real run could find other bytes at its address: from the
 * start of its copy out until its copy in is awaited. */
static bool start_validating(ebb_gpu *g, ebb_direction direction, ebb_pages pages) {
    if (direction == EBB_OUT && !begin_copy_out(g, pages, pages))
        return false;
    ebb_pages_wait_and_unmap(g, pages.first, pages.count);
    return true;
}

static bool start_planned(ebb_gpu *g, ebb_direction direction, ebb_pages pages,
                          ebb_copy_event *copy_event) {
    const ebb_stream_state *waiter;
    if (!ebb_busy_pages_can_copy(g, direction, pages, &waiter) ||
        (direction == EBB_OUT && !ebb_pages_alloc_copies(g, pages)))
        return false;
    ebb_sync_begin_copy(&g->sync, direction, waiter);
    bool queued = ebb_pages_queue_copy(g, direction, pages);
    if (queued)
        *copy_event = ebb_sync_end_copy(&g->sync, direction);
    ebb_page_uses_note_copy(g, direction, pages);
    if (queued)
        return true;
    if (direction == EBB_OUT) /* what a partly queued copy writes is never read */
        ebb_pages_free_copies(g, pages.first, pages.count);
    return false;
}

static ebb_copy *new_copy(ebb_copy_event copy_event, ebb_pages pages) {
    ebb_copy *copy = EBB_NEW(ebb_copy, 1);
    *copy = (ebb_copy){copy_event, pages};
    return copy;
}

static ebb_copy *start(ebb_backend *self, ebb_direction direction, ebb_pages pages) {
    ebb_gpu *g = gpu_of(self);
    ebb_copy_event copy_event = {.direction = direction};
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    bool started = g->validating ? start_validating(g, direction, pages)
                                 : start_planned(g, direction, pages, &copy_event);
    ebb_driver_leave(guard);
    return started ? new_copy(copy_event, pages) : NULL;
}

static ebb_copy *start_move(ebb_backend *self, ebb_direction direction, ebb_pages pages) {
    ebb_gpu *g = gpu_of(self);
    ebb_copy_event copy_event;
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    bool started = ebb_overlapped_move_start(g, direction, pages, &copy_event);
    ebb_driver_leave(guard);
    return started ? new_copy(copy_event, pages) : NULL;
}

static bool end_move(ebb_backend *self, ebb_copy *copy) {
    ebb_gpu *g = gpu_of(self);
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    ebb_overlapped_move_end(g, copy->pages, copy->copy_event);
    ebb_driver_leave(guard);
    free(copy);
    return true;
}

static void cancel_move(ebb_backend *self, ebb_copy *copy) {
    ebb_gpu *g = gpu_of(self);
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    ebb_overlapped_move_cancel(g, copy->pages, copy->copy_event);
    ebb_driver_leave(guard);
    free(copy);
}

static uint64_t slow_room(ebb_backend *self) {
    return ebb_host_pool_free_count(&gpu_of(self)->host_pool);
}

static bool map(ebb_backend *self, ebb_pages pages) {
    ebb_gpu *g = gpu_of(self);
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    unmap_deferred(g, pages.first, pages.count);
    bool mapped = ebb_pages_map_onto_frames(g, pages);
    ebb_driver_leave(guard);
    return mapped;
}

static void unmap(ebb_backend *self, uint32_t first, uint32_t count) {
    ebb_gpu *g = gpu_of(self);
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    for (size_t i = g->deferred_unmaps.count; i-- > 0;)
        if (g->deferred_unmaps.at[i] - first < count)
            g->deferred_unmaps.at[i] = g->deferred_unmaps.at[--g->deferred_unmaps.count];
    if (ebb_vmm_any_mapped(&g->vmm, first, count) && ebb_seen_pages_await_uses(g, first, count))
        ebb_pages_unmap_idle(g, first, count);
    for (uint32_t from = first, end; from < first + count; from = end + 1) {
        for (end = from; end < first + count && !ebb_busy_pages_contains(g, end, false);)
            end++;
        ebb_pages_wait_and_unmap(g, from, end - from);
        ebb_pages_free_copies(g, from, end - from);
        if (end < first + count)
            EBB_PUSH(g->deferred_unmaps, end);
    }
    ebb_driver_leave(guard);
}

static bool is_busy(ebb_backend *self, uint32_t page) {
    return ebb_busy_pages_contains(gpu_of(self), page, true);
}

static bool move(ebb_backend *self, ebb_direction direction, ebb_pages pages) {
    ebb_gpu *g = gpu_of(self);
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    bool moved = ebb_overlapped_move(g, direction, pages) ||
                 (direction == EBB_OUT ? move_out(g, pages) : move_in(g, pages));
    ebb_driver_leave(guard);
    return moved;
}

static bool await(ebb_backend *self, ebb_copy *copy) {
    ebb_gpu *g = gpu_of(self);
    bool copied = true;
    ebb_sync_await_copy(&g->sync, copy->copy_event);
    if (copy->copy_event.direction == EBB_IN && g->validating)
        copied = move(self, EBB_IN, copy->pages);
    else if (copy->copy_event.direction == EBB_IN)
        ebb_pages_free_copies(g, copy->pages.first, copy->pages.count);
    free(copy);
    return copied;
}

static void expose(ebb_backend *self, uint32_t first, uint32_t count) {
    ebb_gpu *g = gpu_of(self);
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    ebb_pages_restore_copies(g, first, count);
    ebb_driver_leave(guard);
}

bool ebb_cuda_backend_map_slow(ebb_backend *backend, uint32_t first, uint32_t count) {
    ebb_gpu *g = gpu_of(backend);
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    bool mapped = ebb_pages_alloc_copies(g, (ebb_pages){first, count, NULL}) &&
                  ebb_pages_map_onto_copies(g, first, count);
    if (!mapped)
        ebb_pages_free_copies(g, first, count);
    ebb_driver_leave(guard);
    return mapped;
}

ebb_status ebb_cuda_backend_open(ebb_gpu *g, uint64_t page_bytes, ebb_error *err) {
    if (!ebb_vmm_open(&g->vmm, g->device, page_bytes))
        return ebb_driver_fail(err, "reserve addresses on the GPU");
    if (!ebb_sync_open_copy_streams(&g->sync))
        return ebb_driver_fail(err, "create streams for copies");
    ebb_host_pool_open(&g->host_pool, g->sync.context, g->device, page_bytes,
                       g->sync.copy_streams[EBB_OUT].stream);
    g->backend = (ebb_backend){(char *)(uintptr_t)g->vmm.base,
                               g->vmm.reserved_bytes,
                               page_bytes,
                               EBB_GPU_ALIGNMENT,
                               .remaps = false,
                               map,
                               unmap,
                               move,
                               start,
                               await,
                               .start_move = start_move,
                               .end_move = end_move,
                               .cancel_move = cancel_move,
                               .slow_room = slow_room,
                               .expose = expose,
                               .is_busy = is_busy};
    return EBB_OK;
}

void ebb_cuda_backend_close(ebb_gpu *g) {
    ebb_vmm_close(&g->vmm);
    ebb_host_pool_close(&g->host_pool);
    free(g->host_copies.at);
    free(g->deferred_unmaps.at);
}

bool ebb_compiled_plan_evicts(const ebb_compiled_plan *plan) {
    EBB_EACH_COMPILED_PART (part, plan)
        for (uint32_t i = 0; i < part->instr_count; i++)
            if (part->replay_count || ebb_compiled_instrs(part)[i].kind == EBB_INSTR_OUT_START)
                return true;
    return false;
}

/* Pages that had two addresses under an earlier plan may have just been reused, so `has_aliases` is
 * never cleared. Nor is `recomputes`, since dropped blocks outlast their plan. */
void ebb_gpu_note_plan(ebb_gpu *g, const ebb_compiled_plan *plan) {
    g->plan_swaps = ebb_compiled_plan_evicts(plan);
    g->paging.trusted |= g->plan_swaps;
    EBB_EACH_COMPILED_PART (part, plan) {
        g->has_aliases |= g->plan_swaps || part->windows_bytes;
        g->recomputes |= part->replay_count > 0;
    }
    ebb_the_cuda.recomputing |= g->recomputes ? ebb_gpu_bit(g->device) : 0;
    ebb_host_pool_expect_plan(&g->host_pool, plan, g->vmm.held_bytes);
}
