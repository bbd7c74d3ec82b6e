#include "lib/cuda/backend/backend.h"

#include "base/numbers.h"
#include "lib/cuda/device/gpu.h"

struct ebb_copy {
    ebb_copy_event copy_event;
    ebb_pages pages;
};

static uint32_t *copies_of(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    while (c->host_copies.count < first + count)
        EBB_PUSH(c->host_copies, EBB_NONE);
    return &c->host_copies.at[first];
}

static void free_copies(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    for (uint32_t page = first; page < first + count && page < c->host_copies.count; page++) {
        if (c->host_copies.at[page] != EBB_NONE)
            ebb_host_pool_free(&c->host_pool, c->host_copies.at[page]);
        c->host_copies.at[page] = EBB_NONE;
    }
}

static bool alloc_copies(ebb_cuda_backend *c, ebb_pages pages) {
    bool taken =
        ebb_host_pool_alloc(&c->host_pool, pages.count, copies_of(c, pages.first, pages.count));
    c->gpu->stats->host_bytes = c->host_pool.pages.count * c->host_pool.page_bytes;
    if (!taken)
        ebb_driver_log("pin more host memory for copies");
    return taken;
}

static void wait_and_unmap(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    if (!ebb_vmm_any_mapped(&c->vmm, first, count))
        return;
    ebb_busy_pages_wait(c->gpu, first, count, false);
    ebb_vmm_unmap(&c->vmm, first, count);
    ebb_page_uses_note_mapping(c->gpu, (ebb_pages){first, count, NULL});
}

/* Does the deferred unmaps in this range, waiting if necessary, and any others that need no
 * wait. */
static void unmap_deferred(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    for (size_t i = c->deferred_unmaps.count; i-- > 0;) {
        uint32_t page = c->deferred_unmaps.at[i];
        if (page - first >= count && ebb_busy_pages_contains(c->gpu, page, false))
            continue;
        wait_and_unmap(c, page, 1);
        free_copies(c, page, 1);
        c->deferred_unmaps.at[i] = c->deferred_unmaps.at[--c->deferred_unmaps.count];
    }
}

void ebb_cuda_backend_unmap_deferred(ebb_cuda_backend *c) {
    if (!c->deferred_unmaps.count)
        return;
    ebb_context_guard guard = ebb_driver_enter(c->sync->context);
    unmap_deferred(c, 0, 0);
    ebb_driver_leave(guard);
}

/* Pages that have no host copy are left unmapped. */
static bool map_onto_copies(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    const uint32_t *copies = copies_of(c, first, count);
    wait_and_unmap(c, first, count);
    if (!c->host_pool.mappable || copies[0] == EBB_NONE)
        return true;
    ebb_vmm_handle *handles = EBB_NEW(ebb_vmm_handle, count);
    for (uint32_t i = 0; i < count; i++)
        handles[i] = c->host_pool.pages.at[copies[i]].handle;
    bool mapped = ebb_vmm_map(&c->vmm, first, count, handles);
    free(handles);
    return mapped;
}

static void restore_copies(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    if (!map_onto_copies(c, first, count))
        ebb_driver_abort("map a block onto its copy in host memory");
}

/* On failure, pages that have a host copy are mapped onto it. */
static bool map_onto_frames(ebb_cuda_backend *c, ebb_pages pages) {
    ebb_vmm_handle *handles = EBB_NEW(ebb_vmm_handle, pages.count);
    bool mapped = true;
    for (uint32_t i = 0; mapped && i < pages.count; i++)
        mapped = ebb_vmm_frame(&c->vmm, pages.frames[i], &handles[i]);
    if (mapped) {
        wait_and_unmap(c, pages.first, pages.count);
        mapped = ebb_vmm_map(&c->vmm, pages.first, pages.count, handles);
    }
    free(handles);
    if (mapped) {
        ebb_page_uses_note_mapping(c->gpu, pages);
        ebb_host_pool_note_gpu_bytes(&c->host_pool, c->vmm.held_bytes);
    } else {
        ebb_driver_log("get memory on the GPU");
        restore_copies(c, pages.first, pages.count);
    }
    return mapped;
}

static bool queue_copy(ebb_cuda_backend *c, ebb_direction direction, ebb_pages pages) {
    bool queued = ebb_host_pool_copy(
        &c->host_pool, direction, ebb_vmm_address(&c->vmm, pages.first), pages.count,
        copies_of(c, pages.first, pages.count), c->sync->copy_streams[direction].stream);
    if (!queued)
        ebb_driver_log("copy a block between the GPU and the host");
    return queued;
}

static bool copy_now(ebb_cuda_backend *c, ebb_direction direction, ebb_pages pages) {
    ebb_busy_pages_wait(c->gpu, pages.first, pages.count, true);
    ebb_sync_begin_copy(c->sync, direction, NULL);
    bool queued = queue_copy(c, direction, pages);
    ebb_sync_finish_copies(c->sync);
    return queued;
}

static bool copy_out_now(ebb_cuda_backend *c, ebb_pages pages) {
    if (!alloc_copies(c, pages))
        return false;
    if (copy_now(c, EBB_OUT, pages))
        return true;
    free_copies(c, pages.first, pages.count);
    return false;
}

static bool move_out(ebb_cuda_backend *c, ebb_pages pages) {
    if (!copy_out_now(c, pages))
        return false;
    if (map_onto_copies(c, pages.first, pages.count))
        return true;
    ebb_driver_log("map a block onto its copy in host memory");
    free_copies(c, pages.first, pages.count);
    if (!map_onto_frames(c, pages))
        ebb_driver_abort("map a block back onto the GPU's memory");
    return false;
}

static bool move_in(ebb_cuda_backend *c, ebb_pages pages) {
    if (!map_onto_frames(c, pages))
        return false;
    if (!copy_now(c, EBB_IN, pages)) {
        restore_copies(c, pages.first, pages.count);
        return false;
    }
    free_copies(c, pages.first, pages.count);
    return true;
}

/* The block is unmapped for as long as a real run could find other bytes at its address: from the
 * start of its copy out until its copy in is awaited. */
static bool start_validating(ebb_cuda_backend *c, ebb_direction direction, ebb_pages pages) {
    if (direction == EBB_OUT && !copy_out_now(c, pages))
        return false;
    wait_and_unmap(c, pages.first, pages.count);
    return true;
}

static bool start_planned(ebb_cuda_backend *c, ebb_direction direction, ebb_pages pages,
                          ebb_copy_event *copy_event) {
    const ebb_stream_state *waiter;
    if (!ebb_busy_pages_can_copy(c->gpu, direction, pages, &waiter) ||
        (direction == EBB_OUT && !alloc_copies(c, pages)))
        return false;
    ebb_sync_begin_copy(c->sync, direction, waiter);
    bool queued = queue_copy(c, direction, pages);
    if (queued)
        *copy_event = ebb_sync_end_copy(c->sync, direction);
    ebb_page_uses_note_copy(c->gpu, direction, pages);
    if (queued)
        return true;
    if (direction == EBB_OUT) /* what a partly queued copy writes is never read */
        free_copies(c, pages.first, pages.count);
    return false;
}

static ebb_copy *start(ebb_backend *self, ebb_direction direction, ebb_pages pages) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_copy_event copy_event = {.direction = direction};
    ebb_context_guard guard = ebb_driver_enter(c->sync->context);
    bool started = c->validating ? start_validating(c, direction, pages)
                                 : start_planned(c, direction, pages, &copy_event);
    ebb_driver_leave(guard);
    if (!started)
        return NULL;
    ebb_copy *copy = EBB_NEW(ebb_copy, 1);
    *copy = (ebb_copy){copy_event, pages};
    return copy;
}

static bool map(ebb_backend *self, ebb_pages pages) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_context_guard guard = ebb_driver_enter(c->sync->context);
    unmap_deferred(c, pages.first, pages.count);
    bool mapped = map_onto_frames(c, pages);
    ebb_driver_leave(guard);
    return mapped;
}

static void unmap(ebb_backend *self, uint32_t first, uint32_t count) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_context_guard guard = ebb_driver_enter(c->sync->context);
    for (size_t i = c->deferred_unmaps.count; i-- > 0;)
        if (c->deferred_unmaps.at[i] - first < count)
            c->deferred_unmaps.at[i] = c->deferred_unmaps.at[--c->deferred_unmaps.count];
    for (uint32_t from = first, end; from < first + count; from = end + 1) {
        for (end = from; end < first + count && !ebb_busy_pages_contains(c->gpu, end, false);)
            end++;
        wait_and_unmap(c, from, end - from);
        free_copies(c, from, end - from);
        if (end < first + count)
            EBB_PUSH(c->deferred_unmaps, end);
    }
    ebb_driver_leave(guard);
}

static bool is_busy(ebb_backend *self, uint32_t page) {
    return ebb_busy_pages_contains(((ebb_cuda_backend *)self)->gpu, page, true);
}

static bool move(ebb_backend *self, ebb_direction direction, ebb_pages pages) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_context_guard guard = ebb_driver_enter(c->sync->context);
    bool moved = direction == EBB_OUT ? move_out(c, pages) : move_in(c, pages);
    ebb_driver_leave(guard);
    return moved;
}

static bool await(ebb_backend *self, ebb_copy *copy) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    bool copied = true;
    ebb_sync_await_copy(c->sync, copy->copy_event);
    if (copy->copy_event.direction == EBB_IN && c->validating)
        copied = move(self, EBB_IN, copy->pages);
    else if (copy->copy_event.direction == EBB_IN)
        free_copies(c, copy->pages.first, copy->pages.count);
    free(copy);
    return copied;
}

static void expose(ebb_backend *self, uint32_t first, uint32_t count) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_context_guard guard = ebb_driver_enter(c->sync->context);
    restore_copies(c, first, count);
    ebb_driver_leave(guard);
}

ebb_status ebb_cuda_backend_open(ebb_gpu *g, uint64_t page_bytes, ebb_error *err) {
    ebb_cuda_backend *c = &g->cuda;
    *c = (ebb_cuda_backend){.gpu = g, .sync = &g->sync};
    if (!ebb_vmm_open(&c->vmm, g->device, page_bytes))
        return ebb_driver_fail(err, "reserve addresses on the GPU");
    if (!ebb_sync_open_copy_streams(c->sync))
        return ebb_driver_fail(err, "make streams for copies");
    ebb_host_pool_open(&c->host_pool, c->sync->context, g->device, page_bytes,
                       c->sync->copy_streams[EBB_OUT].stream);
    c->backend = (ebb_backend){(char *)(uintptr_t)c->vmm.base,
                               c->vmm.reserved_bytes,
                               page_bytes,
                               EBB_GPU_ALIGNMENT,
                               .remaps = false,
                               map,
                               unmap,
                               move,
                               start,
                               await,
                               .expose = expose,
                               .is_busy = is_busy};
    return EBB_OK;
}

void ebb_cuda_backend_close(ebb_cuda_backend *c) {
    ebb_vmm_close(&c->vmm);
    ebb_host_pool_close(&c->host_pool);
    free(c->host_copies.at);
    free(c->deferred_unmaps.at);
}
