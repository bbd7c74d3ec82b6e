#include "cuda/backend.h"

#include "base/numbers.h"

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
    c->summary->host_bytes = c->tier.pages.count * c->tier.page_bytes;
    if (!taken)
        ebb_driver_say("pin more host memory for copies");
    return taken;
}

static void clear(ebb_cuda_backend *c, uint32_t first, uint32_t count) {
    if (!ebb_space_any_mapped(&c->space, first, count))
        return;
    ebb_order_drain(c->order);
    ebb_space_unmap(&c->space, first, count);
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
    if (!mapped) {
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
    ebb_order_drain(c->order);
    bool queued = queue(c, way, pages);
    ebb_order_drain(c->order);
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
    if (way == EBB_OUT && !make_copies(c, pages))
        return false;
    ebb_order_begin_copy(c->order, way);
    if (queue(c, way, pages)) {
        *ticket = ebb_order_end_copy(c->order, way);
        return true;
    }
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
    bool mapped = map_onto_frames(c, pages);
    ebb_driver_leave(visit);
    return mapped;
}

static void unmap(ebb_backend *self, uint32_t first, uint32_t count) {
    ebb_cuda_backend *c = (ebb_cuda_backend *)self;
    ebb_visit visit = ebb_driver_enter(c->order->context);
    clear(c, first, count);
    drop_copies(c, first, count);
    ebb_driver_leave(visit);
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

ebb_status ebb_cuda_backend_open(ebb_cuda_backend *c, ebb_order *order, CUdevice device,
                                 uint64_t page_bytes, ebb_summary *summary, ebb_error *err) {
    *c = (ebb_cuda_backend){.order = order, .summary = summary};
    if (!ebb_space_open(&c->space, device, page_bytes))
        return ebb_driver_fail(err, "reserve addresses on the GPU");
    if (!ebb_order_open_lanes(order))
        return ebb_driver_fail(err, "make streams for copies");
    ebb_tier_open(&c->tier, device, page_bytes);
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
                               expose};
    return EBB_OK;
}

void ebb_cuda_backend_close(ebb_cuda_backend *c) {
    ebb_space_close(&c->space);
    ebb_tier_close(&c->tier);
    free(c->copies.at);
}
