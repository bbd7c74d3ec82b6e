#include "lib/cuda/memory/vmm.h"

#define RESERVED_BYTES (UINT64_C(1) << 41)

static CUmemAllocationProp on_device(CUdevice device) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

uint64_t ebb_vmm_granularity(CUdevice device) {
    CUmemAllocationProp kind = on_device(device);
    size_t granularity_bytes;
    return EBB_CU(cuMemGetAllocationGranularity, &granularity_bytes, &kind,
                  CU_MEM_ALLOC_GRANULARITY_MINIMUM)
               ? granularity_bytes
               : 0;
}

static void add_access(ebb_vmm *s, CUdevice device) {
    EBB_PUSH(s->access, {on_device(device).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
}

bool ebb_vmm_open(ebb_vmm *s, CUdevice device, uint64_t page_bytes) {
    *s = (ebb_vmm){.reserved_bytes = RESERVED_BYTES, .page_bytes = page_bytes};
    add_access(s, device);
    return EBB_CU(cuMemAddressReserve, &s->base, s->reserved_bytes, page_bytes, 0, 0);
}

void ebb_vmm_close(ebb_vmm *s) {
    ebb_vmm_unmap(s, 0, (uint32_t)s->mapped.count);
    for (uint32_t frame = 0; frame < s->frames.count; frame++)
        ebb_vmm_release(s, frame);
    ebb_cu.cuMemAddressFree(s->base, s->reserved_bytes);
    free(s->access.at);
    free(s->mapped.at);
    free(s->frames.at);
    *s = (ebb_vmm){0};
}

bool ebb_vmm_frame(ebb_vmm *s, uint32_t number, ebb_vmm_handle *handle) {
    while (s->frames.count <= number)
        EBB_PUSH(s->frames, {0});
    struct ebb_vmm_frame *frame = &s->frames.at[number];
    if (!frame->made) {
        CUmemAllocationProp kind = on_device(s->access.at[0].location.id);
        frame->made = EBB_CU(cuMemCreate, &frame->handle, s->page_bytes, &kind, 0);
        s->held_bytes += frame->made ? s->page_bytes : 0;
    }
    *handle = frame->handle;
    return frame->made;
}

void ebb_vmm_release(ebb_vmm *s, uint32_t number) {
    if (number >= s->frames.count || !s->frames.at[number].made ||
        !EBB_CU(cuMemRelease, s->frames.at[number].handle))
        return;
    s->frames.at[number].made = false;
    s->held_bytes -= s->page_bytes;
}

static bool is_mapped(const ebb_vmm *s, uint32_t page) {
    return page < s->mapped.count && s->mapped.at[page];
}

bool ebb_vmm_any_mapped(const ebb_vmm *s, uint32_t first, uint32_t count) {
    for (uint32_t page = first; page < first + count; page++)
        if (is_mapped(s, page))
            return true;
    return false;
}

static bool set_access(const ebb_vmm *s, uint32_t first, uint32_t count) {
    return EBB_CU(cuMemSetAccess, ebb_vmm_address(s, first), count * s->page_bytes, s->access.at,
                  s->access.count);
}

bool ebb_vmm_map(ebb_vmm *s, uint32_t first, uint32_t count, const ebb_vmm_handle *handles) {
    while (s->mapped.count < first + count)
        EBB_PUSH(s->mapped, false);
    uint32_t done = 0;
    for (; done < count; done++) {
        if (!EBB_CU(cuMemMap, ebb_vmm_address(s, first + done), s->page_bytes, 0, handles[done], 0))
            break;
        s->mapped.at[first + done] = true;
    }
    if (done == count && set_access(s, first, count))
        return true;
    ebb_vmm_unmap(s, first, done);
    return false;
}

/* One page at a time: the driver only guarantees to unmap a single whole mapping. */
void ebb_vmm_unmap(ebb_vmm *s, uint32_t first, uint32_t count) {
    for (uint32_t page = first; page < first + count; page++) {
        if (!is_mapped(s, page))
            continue;
        if (!EBB_CU(cuMemUnmap, ebb_vmm_address(s, page), s->page_bytes))
            ebb_driver_abort("unmap a page");
        s->mapped.at[page] = false;
    }
}

bool ebb_vmm_grant_access(ebb_vmm *s, CUdevice peer) {
    EBB_EACH (access, s->access)
        if (access->location.id == peer)
            return true;
    add_access(s, peer);
    for (uint32_t first = 0, end; first < s->mapped.count; first = end + 1) {
        for (end = first; is_mapped(s, end);)
            end++;
        if (end > first && !set_access(s, first, end - first)) {
            s->access.count--;
            return false;
        }
    }
    return true;
}
