#include "lib/cuda/memory/vmm.h"

#define RESERVED_BYTES (UINT64_C(1) << 41)

/* Left to itself, the driver reserves from 2^40 on. Two integers in a kernel's arguments, such as
 * 66 and 264, then read as an address in a block. Here the second would have to be just over
 * 26,112. */
#define PREFERRED_BASE UINT64_C(0x660100000000)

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

static void add_access(ebb_vmm *vmm, CUdevice device) {
    EBB_PUSH(vmm->access, {on_device(device).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
}

bool ebb_vmm_open(ebb_vmm *vmm, CUdevice device, uint64_t page_bytes) {
    *vmm = (ebb_vmm){.reserved_bytes = RESERVED_BYTES, .page_bytes = page_bytes};
    add_access(vmm, device);
    CUdeviceptr preferred = PREFERRED_BASE + (uint64_t)device * RESERVED_BYTES;
    return EBB_CU(cuMemAddressReserve, &vmm->base, RESERVED_BYTES, page_bytes, preferred, 0) ||
           EBB_CU(cuMemAddressReserve, &vmm->base, RESERVED_BYTES, page_bytes, 0, 0);
}

void ebb_vmm_close(ebb_vmm *vmm) {
    ebb_vmm_unmap(vmm, 0, (uint32_t)vmm->mapped.count);
    for (uint32_t frame = 0; frame < vmm->frames.count; frame++)
        ebb_vmm_release(vmm, frame);
    ebb_cu.cuMemAddressFree(vmm->base, vmm->reserved_bytes);
    free(vmm->access.at);
    free(vmm->mapped.at);
    free(vmm->frames.at);
    *vmm = (ebb_vmm){0};
}

bool ebb_vmm_frame(ebb_vmm *vmm, uint32_t number, ebb_vmm_handle *handle) {
    while (vmm->frames.count <= number)
        EBB_PUSH(vmm->frames, {0});
    struct ebb_vmm_frame *frame = &vmm->frames.at[number];
    if (!frame->made) {
        CUmemAllocationProp kind = on_device(vmm->access.at[0].location.id);
        frame->made = EBB_CU(cuMemCreate, &frame->handle, vmm->page_bytes, &kind, 0);
        vmm->held_bytes += frame->made ? vmm->page_bytes : 0;
    }
    *handle = frame->handle;
    return frame->made;
}

void ebb_vmm_release(ebb_vmm *vmm, uint32_t number) {
    if (number >= vmm->frames.count || !vmm->frames.at[number].made ||
        !EBB_CU(cuMemRelease, vmm->frames.at[number].handle))
        return;
    vmm->frames.at[number].made = false;
    vmm->held_bytes -= vmm->page_bytes;
}

static bool is_mapped(const ebb_vmm *vmm, uint32_t page) {
    return page < vmm->mapped.count && vmm->mapped.at[page];
}

bool ebb_vmm_any_mapped(const ebb_vmm *vmm, uint32_t first, uint32_t count) {
    for (uint32_t page = first; page < first + count; page++)
        if (is_mapped(vmm, page))
            return true;
    return false;
}

static bool set_access(const ebb_vmm *vmm, uint32_t first, uint32_t count) {
    return EBB_CU(cuMemSetAccess, ebb_vmm_address(vmm, first), count * vmm->page_bytes,
                  vmm->access.at, vmm->access.count);
}

bool ebb_vmm_map(ebb_vmm *vmm, uint32_t first, uint32_t count, const ebb_vmm_handle *handles) {
    while (vmm->mapped.count < first + count)
        EBB_PUSH(vmm->mapped, false);
    uint32_t done = 0;
    for (; done < count; done++) {
        if (!EBB_CU(cuMemMap, ebb_vmm_address(vmm, first + done), vmm->page_bytes, 0, handles[done],
                    0))
            break;
        vmm->mapped.at[first + done] = true;
    }
    if (done == count && set_access(vmm, first, count))
        return true;
    ebb_vmm_unmap(vmm, first, done);
    return false;
}

/* One page at a time: the driver only guarantees to unmap a single whole mapping. */
void ebb_vmm_unmap(ebb_vmm *vmm, uint32_t first, uint32_t count) {
    for (uint32_t page = first; page < first + count; page++) {
        if (!is_mapped(vmm, page))
            continue;
        if (!EBB_CU(cuMemUnmap, ebb_vmm_address(vmm, page), vmm->page_bytes))
            ebb_driver_abort("unmap a page");
        vmm->mapped.at[page] = false;
    }
}

bool ebb_vmm_grant_access(ebb_vmm *vmm, CUdevice peer) {
    EBB_EACH (access, vmm->access)
        if (access->location.id == peer)
            return true;
    add_access(vmm, peer);
    for (uint32_t first = 0, end; first < vmm->mapped.count; first = end + 1) {
        for (end = first; is_mapped(vmm, end);)
            end++;
        if (end > first && !set_access(vmm, first, end - first)) {
            vmm->access.count--;
            return false;
        }
    }
    return true;
}
