#include "lib/cuda/backend/backend.h"

#include "base/numbers.h"
#include "lib/cuda/device/gpu.h"

struct ebb_copy {
    ebb_ticket ticket;
    ebb_pages pages;
};

static uint32_t *copies_of(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    while (c->copies.count < first + count)
        EBB_PUSH(c->copies, EBB_NONE);
    return &c->copies.at[first];
}

static void drop_copies(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    for (uint32_t page = first; page < first + count && page < c->copies.count; page++) {
        if (c->copies.at[page] != EBB_NONE)
            ebb_tier_give(&c->tier, c->copies.at[page]);
        c->copies.at[page] = EBB_NONE;
    }
}

static bool make_copies(ebb_cuda_backend *c, ebb_pages pages) {
    bool taken = ebb_tier_take(&c->tier, pages.count, copies_of(c, pages.first, pages.count));
    c->gpu->summary->host_bytes = c->tier.pages.count * c->tier.page_bytes;
    if (!taken)
        ebb_driver_say("pin more host memory for copies");
    return taken;
}

static void clear(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    if (!ebb_space_any_mapped(&c->space, first, count))
        return;
    ebb_pending_finish(c->gpu, first, count, false);
    ebb_space_unmap(&c->space, first, count);
    ebb_pending_note_mapping(c->gpu, (ebb_pages){first, count, NULL});
}

/* The lingering pages among these are unmapped whatever that takes, and the others if they can be.
 */
static void sweep(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    for (size_t i = c->lingering.count; i-- > 0;) {
        uint32_t page = c->lingering.at[i];
        if (page - first >= count && ebb_pending_is_busy(c->gpu, page, false))
            continue;
        clear(c, page, 1);
        drop_copies(c, page, 1);
        c->lingering.at[i] = c->lingering.at[--c->lingering.count];
    }
}

void ebb_cuda_backend_sweep(ebb_cuda_backend *c) {
    if (!c->lingering.count)
        return;
    ebb_visit visit = ebb_driver_enter(c->order->context);
    sweep(c, 0, 0);
    ebb_driver_leave(visit);
}

/* Those that have no copy are left unmapped. */
static bool map_onto_copies(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    const uint32_t *copies = copies_of(c, first, count);
    clear(c, first, count);
    if (!c->tier.mappable || copies[0] == EBB_NONE)
        return true;
    ebb_handle *handles = EBB_NEW(ebb_handle, count);
    for (uint32_t i = 0; i < count; i++)
        handles[i] = c->tier.pages.at[copies[i]].handle;
    bool mapped = ebb_space_map(&c->space, first, count, handles);
    free(handles);
    return mapped;
}

static void restore_copies(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    if (!map_onto_copies(c, first, count))
        ebb_driver_give_up("map a block onto its copy in host memory");
}

/* On failure, pages whose bytes are in the tier are mapped there. */
static bool map_onto_frames(ebb_cuda_backend *c, ebb_pages pages) {
    ebb_handle *handles = EBB_NEW(ebb_handle, pages.count);
    bool mapped = true;
    for (uint32_t i = 0; mapped && i < pages.count; i++)
        mapped = ebb_space_frame(&c->space, pages.frames[i], &handles[i]);
    if (mapped) {
        clear(c, pages.first, pages.count);
        mapped = ebb_space_map(&c->space, pages.first, pages.count, handles);
    }
    free(handles);
    if (mapped) {
        ebb_pending_note_mapping(c->gpu, pages);
        ebb_tier_note_held(&c->tier, c->space.held_bytes);
    } else {
        ebb_driver_say("get memory on the GPU");
        restore_copies(c, pages.first, pages.count);
    }
    return mapped;
}

static bool queue(ebb_cuda_backend *c, ebb_way way, ebb_pages pages) {
    bool queued =
        ebb_tier_copy(&c->tier, way, ebb_space_address(&c->space, pages.first), pages.count,
                      copies_of(c, pages.first, pages.count), c->order->lanes[way].stream);
    if (!queued)
        ebb_driver_say("copy a block between the GPU and the host");
    return queued;
}

static bool copy_now(ebb_cuda_backend *c, ebb_way way, ebb_pages pages) {
    ebb_pending_finish(c->gpu, pages.first, pages.count, true);
    ebb_order_begin_copy(c->order, way, NULL);
    bool queued = queue(c, way, pages);
    ebb_order_finish_copies(c->order);
    return queued;
}

static bool copy_out_now(ebb_cuda_backend *c, ebb_pages pages) {
    if (!make_copies(c, pages))
        return false;
    if (copy_now(c, EBB_OUT, pages))
        return true;
    drop_copies(c, pages.first, pages.count);
    return false;
}

static bool move_out(ebb_cuda_backend *c, ebb_pages pages) {
    if (!copy_out_now(c, pages))
        return false;
    if (map_onto_copies(c, pages.first, pages.count))
        return true;
    ebb_driver_say("map a block onto its copy in host memory");
    drop_copies(c, pages.first, pages.count);
    if (!map_onto_frames(c, pages))
        ebb_driver_give_up("map a block back onto the GPU's memory");
    return false;
}

static bool move_in(ebb_cuda_backend *c, ebb_pages pages) {
    if (!map_onto_frames(c, pages))
        return false;
    if (!copy_now(c, EBB_IN, pages)) {
        restore_copies(c, pages.first, pages.count);
        return false;
    }
    drop_copies(c, pages.first, pages.count);
    return true;
}

/* The window is unmapped for as long as a real run could find other bytes in it: from the start of
 * its copy out until its copy in is awaited. */
static bool start_validating(ebb_cuda_backend *c, ebb_way way, ebb_pages pages) {
    if (way == EBB_OUT && !copy_out_now(c, pages))
        return false;
    clear(c, pages.first, pages.count);
    return true;
}

static bool start_planned(ebb_cuda_backend *c, ebb_way way, ebb_pages pages, ebb_ticket *ticket) {
    const ebb_stream *waiter;
    if (!ebb_pending_allows_copy(c->gpu, way, pages, &waiter) ||
        (way == EBB_OUT && !make_copies(c, pages)))
        return false;
    ebb_order_begin_copy(c->order, way, waiter);
    bool queued = queue(c, way, pages);
    if (queued)
        *ticket = ebb_order_end_copy(c->order, way);
    ebb_pending_note_copy(c->gpu, way, pages);
    if (queued)
        return true;
    if (way == EBB_OUT) /* what the part that was queued writes is never read */
        drop_copies(c, pages.first, pages.count);
    return false;
}

static ebb_copy *start(ebb_backend *self, ebb_way way, ebb_pages pages) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_ticket ticket = {.way = way};
    ebb_visit visit = ebb_driver_enter(c->order->context);
    bool started =
        c->validating ? start_validating(c, way, pages) : start_planned(c, way, pages, &ticket);
    ebb_driver_leave(visit);
    if (!started)
        return NULL;
    ebb_copy *copy = EBB_NEW(ebb_copy, 1);
    *copy = (ebb_copy){ticket, pages};
    return copy;
}

static bool map(ebb_backend *self, ebb_pages pages) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_visit visit = ebb_driver_enter(c->order->context);
    sweep(c, pages.first, pages.count);
    bool mapped = map_onto_frames(c, pages);
    ebb_driver_leave(visit);
    return mapped;
}

static void unmap(ebb_backend *self, uint32_t first, uint32_t count) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_visit visit = ebb_driver_enter(c->order->context);
    for (size_t i = c->lingering.count; i-- > 0;)
        if (c->lingering.at[i] - first < count)
            c->lingering.at[i] = c->lingering.at[--c->lingering.count];
    for (uint32_t from = first, end; from < first + count; from = end + 1) {
        for (end = from; end < first + count && !ebb_pending_is_busy(c->gpu, end, false);)
            end++;
        clear(c, from, end - from);
        drop_copies(c, from, end - from);
        if (end < first + count)
            EBB_PUSH(c->lingering, end);
    }
    ebb_driver_leave(visit);
}

static bool is_busy(ebb_backend *self, uint32_t page) {
    return ebb_pending_is_busy(((ebb_cuda_backend *)self)->gpu, page, true);
}

static bool move(ebb_backend *self, ebb_way way, ebb_pages pages) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_visit visit = ebb_driver_enter(c->order->context);
    bool moved = way == EBB_OUT ? move_out(c, pages) : move_in(c, pages);
    ebb_driver_leave(visit);
    return moved;
}

static bool await(ebb_backend *self, ebb_copy *copy) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    bool copied = true;
    ebb_order_await(c->order, copy->ticket);
    if (copy->ticket.way == EBB_IN && c->validating)
        copied = move(self, EBB_IN, copy->pages);
    else if (copy->ticket.way == EBB_IN)
        drop_copies(c, copy->pages.first, copy->pages.count);
    free(copy);
    return copied;
}

static void expose(ebb_backend *self, uint32_t first, uint32_t count) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_visit visit = ebb_driver_enter(c->order->context);
    restore_copies(c, first, count);
    ebb_driver_leave(visit);
}

ebb_status ebb_cuda_backend_open(ebb_gpu *g, uint64_t page_bytes, ebb_error *err) {
    ebb_cuda_backend *c = &g->cuda;
    *c = (ebb_cuda_backend){.gpu = g, .order = &g->order};
    if (!ebb_space_open(&c->space, g->device, page_bytes))
        return ebb_driver_fail(err, "reserve addresses on the GPU");
    if (!ebb_order_open_lanes(c->order))
        return ebb_driver_fail(err, "make streams for copies");
    ebb_tier_open(&c->tier, c->order->context, g->device, page_bytes,
                  c->order->lanes[EBB_OUT].stream);
    c->backend = (ebb_backend){(char *)(uintptr_t)c->space.base,
                               c->space.reserved_bytes,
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
    ebb_space_close(&c->space);
    ebb_tier_close(&c->tier);
    free(c->copies.at);
    free(c->lingering.at);
}
