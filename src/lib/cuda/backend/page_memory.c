#include "lib/cuda/backend/page_memory.h"

#include "lib/cuda/backend/busy_pages.h"

static uint32_t *copies_of(ebb_gpu *g, uint32_t first, uint32_t count) {
    while (g->host_copies.count < first + count)
        EBB_PUSH(g->host_copies, EBB_NONE);
    return &g->host_copies.at[first];
}

void ebb_pages_free_copies(ebb_gpu *g, uint32_t first, uint32_t count) {
    for (uint32_t page = first; page < first + count && page < g->host_copies.count; page++) {
        if (g->host_copies.at[page] != EBB_NONE)
            ebb_host_pool_free(&g->host_pool, g->host_copies.at[page]);
        g->host_copies.at[page] = EBB_NONE;
    }
}

bool ebb_pages_alloc_copies(ebb_gpu *g, ebb_pages pages) {
    bool taken =
        ebb_host_pool_alloc(&g->host_pool, pages.count, copies_of(g, pages.first, pages.count));
    g->stats->host_bytes = g->host_pool.pages.count * g->host_pool.page_bytes;
    if (!taken)
        ebb_driver_log("pin more host memory for copies");
    return taken;
}

void ebb_pages_unmap_idle(ebb_gpu *g, uint32_t first, uint32_t count) {
    ebb_vmm_unmap(&g->vmm, first, count);
    ebb_page_uses_note_mapping(&g->pending, (ebb_pages){first, count, NULL});
}

void ebb_pages_wait_and_unmap(ebb_gpu *g, uint32_t first, uint32_t count) {
    if (!ebb_vmm_any_mapped(&g->vmm, first, count))
        return;
    ebb_busy_pages_wait(g, first, count, false);
    ebb_pages_unmap_idle(g, first, count);
}

bool ebb_pages_map_onto_copies(ebb_gpu *g, uint32_t first, uint32_t count) {
    const uint32_t *copies = copies_of(g, first, count);
    ebb_pages_wait_and_unmap(g, first, count);
    if (!g->host_pool.mappable || copies[0] == EBB_NONE)
        return true;
    ebb_vmm_handle *handles = EBB_NEW(ebb_vmm_handle, count);
    for (uint32_t i = 0; i < count; i++)
        handles[i] = g->host_pool.pages.at[copies[i]].handle;
    bool mapped = ebb_vmm_map(&g->vmm, first, count, handles);
    free(handles);
    return mapped;
}

void ebb_pages_restore_copies(ebb_gpu *g, uint32_t first, uint32_t count) {
    if (!ebb_pages_map_onto_copies(g, first, count))
        ebb_driver_abort("map a block onto its copy in host memory");
}

bool ebb_pages_map_onto_frames(ebb_gpu *g, ebb_pages pages) {
    ebb_vmm_handle *handles = EBB_NEW(ebb_vmm_handle, pages.count);
    bool mapped = true;
    for (uint32_t i = 0; mapped && i < pages.count; i++)
        mapped = ebb_vmm_frame(&g->vmm, pages.frames[i], &handles[i]);
    if (mapped) {
        ebb_pages_wait_and_unmap(g, pages.first, pages.count);
        mapped = ebb_vmm_map(&g->vmm, pages.first, pages.count, handles);
    }
    free(handles);
    if (mapped) {
        ebb_page_uses_note_mapping(&g->pending, pages);
        ebb_host_pool_note_gpu_bytes(&g->host_pool, g->vmm.held_bytes);
    } else {
        ebb_driver_log("allocate memory on the GPU");
        ebb_pages_restore_copies(g, pages.first, pages.count);
    }
    return mapped;
}

bool ebb_pages_queue_copy(ebb_gpu *g, ebb_direction direction, ebb_pages pages) {
    bool queued = ebb_host_pool_copy(
        &g->host_pool, direction, ebb_vmm_address(&g->vmm, pages.first), pages.count,
        copies_of(g, pages.first, pages.count), g->sync.copy_streams[direction].stream);
    if (!queued)
        ebb_driver_log("copy a block between the GPU and the host");
    return queued;
}
