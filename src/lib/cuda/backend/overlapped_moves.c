#include "lib/cuda/backend/overlapped_moves.h"

#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/backend/page_memory.h"
#include "lib/cuda/backend/seen_pages.h"
#include "lib/cuda/streams/host_wait.h"
#include "lib/cuda/streams/stream_wait.h"

void ebb_overlapped_move_cancel(ebb_gpu *g, ebb_pages pages, ebb_copy_event copied) {
    ebb_sync_finish_copy(&g->sync, copied);
    if (copied.direction == EBB_OUT) {
        ebb_pages_free_copies(g, pages.first, pages.count);
        return;
    }
    ebb_pages_unmap_idle(g, pages.first, pages.count);
    ebb_pages_restore_copies(g, pages.first, pages.count);
}

static bool start_idle(ebb_gpu *g, ebb_direction direction, ebb_pages pages,
                       ebb_copy_event *copied) {
    if (direction == EBB_IN)
        ebb_pages_unmap_idle(g, pages.first, pages.count);
    if (!(direction == EBB_IN ? ebb_pages_map_onto_frames : ebb_pages_alloc_copies)(g, pages))
        return false;
    bool queued = ebb_pages_queue_copy(g, direction, pages);
    *copied = ebb_sync_end_copy(&g->sync, direction);
    if (!queued)
        ebb_overlapped_move_cancel(g, pages, *copied);
    return queued;
}

bool ebb_overlapped_move_start(ebb_gpu *g, ebb_direction direction, ebb_pages pages,
                               ebb_copy_event *copied) {
    return ebb_seen_pages_await_uses(g, pages.first, pages.count) &&
           start_idle(g, direction, pages, copied);
}

/* Mapping an evicted page onto its copy and unmapping it again is half of the driver's time in
 * paging, and only work that is not seen needs it. */
void ebb_overlapped_move_end(ebb_gpu *g, ebb_pages pages, ebb_copy_event copied) {
    ebb_sync_finish_copy(&g->sync, copied);
    if (copied.direction == EBB_IN) {
        ebb_pages_free_copies(g, pages.first, pages.count);
        return;
    }
    ebb_pages_unmap_idle(g, pages.first, pages.count);
    if (g->paging.maps_late || !ebb_pages_map_onto_copies(g, pages.first, pages.count))
        g->paging.has_unmapped = true;
}

bool ebb_overlapped_move(ebb_gpu *g, ebb_direction direction, ebb_pages pages) {
    if (!ebb_seen_pages_await_uses(g, pages.first, pages.count))
        return false;
    ebb_pages pieces[EBB_PIECES_PER_MOVE];
    ebb_copy_event copied[EBB_PIECES_PER_MOVE];
    uint32_t most = (uint32_t)ebb_divide_up(pages.count, EBB_PIECES_PER_MOVE), done = 0, count = 0;
    for (; done < pages.count; done += pieces[count++].count) {
        pieces[count] =
            (ebb_pages){pages.first + done, EBB_MIN(most, pages.count - done), pages.frames + done};
        if (!start_idle(g, direction, pieces[count], &copied[count]))
            break;
    }
    for (uint32_t i = 0; i < count; i++)
        (done == pages.count ? ebb_overlapped_move_end : ebb_overlapped_move_cancel)(g, pieces[i],
                                                                                     copied[i]);
    return done == pages.count;
}

static bool is_evicted_and_unmapped(const ebb_gpu *g, uint32_t page) {
    return g->session.runtime.pager.pages.at[page].frame == EBB_SLOW &&
           !ebb_vmm_any_mapped(&g->vmm, page, 1);
}

static void map_evicted(ebb_gpu *g, ebb_page_range range) {
    for (uint32_t first = range.first, end; first < range.end; first = end + 1) {
        for (end = first; end < range.end && is_evicted_and_unmapped(g, end);)
            end++;
        if (end > first)
            g->backend.expose(&g->backend, first, end - first);
    }
}

void ebb_overlapped_moves_settle(ebb_gpu *g) {
    ebb_pager *pager = &g->session.runtime.pager;
    if (!g->session.has_runtime)
        return;
    ebb_pager_finish_copies(pager);
    if (g->paging.has_unmapped)
        map_evicted(g, (ebb_page_range){0, (uint32_t)pager->pages.count});
    g->paging.has_unmapped = false;
}

void ebb_overlapped_moves_settle_block(ebb_gpu *g, const ebb_gpu_block *block) {
    if (!g->session.has_runtime || !block->from_runtime)
        return;
    ebb_pager_finish_copies_of(&g->session.runtime.pager, ebb_block_pages(g, block));
    if (g->paging.has_unmapped)
        map_evicted(g, ebb_block_pages(g, block));
}
