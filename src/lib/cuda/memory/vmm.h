/* Our range of GPU virtual addresses and the physical frames under it, through CUDA's virtual
 * memory management API. Mapping is not stream-ordered, so the caller must wait before it unmaps.
 * Our context must be current for every call. */
#ifndef EBB_LIB_CUDA_MEMORY_VMM_H
#define EBB_LIB_CUDA_MEMORY_VMM_H

#include "base/alloc.h"
#include "lib/cuda/driver/driver.h"

typedef CUmemGenericAllocationHandle ebb_vmm_handle;

typedef struct {
    CUdeviceptr base;
    uint64_t reserved_bytes, page_bytes;
    EBB_VEC(CUmemAccessDesc) access; /* our device, then its peers */
    EBB_VEC(bool) mapped;            /* by page */
    EBB_VEC(struct ebb_vmm_frame {
        ebb_vmm_handle handle;
        bool made;
    }) frames;
    _Atomic uint64_t held_bytes; /* in allocated frames */
} ebb_vmm;

/* The smallest page that the device can map, or 0 if the query fails. */
uint64_t ebb_vmm_granularity(CUdevice device);

bool ebb_vmm_open(ebb_vmm *vmm, CUdevice device, uint64_t page_bytes);
void ebb_vmm_close(ebb_vmm *vmm);

/* Allocates the frame if necessary. */
bool ebb_vmm_frame(ebb_vmm *vmm, uint32_t number, ebb_vmm_handle *handle);
void ebb_vmm_release(ebb_vmm *vmm, uint32_t number); /* a frame that is not mapped */

bool ebb_vmm_any_mapped(const ebb_vmm *vmm, uint32_t first, uint32_t count);

/* Maps all of these unmapped pages, or none. */
bool ebb_vmm_map(ebb_vmm *vmm, uint32_t first, uint32_t count, const ebb_vmm_handle *handles);

/* Skips pages that are not mapped. */
void ebb_vmm_unmap(ebb_vmm *vmm, uint32_t first, uint32_t count);

/* Lets another device use every page, now and later. */
bool ebb_vmm_grant_access(ebb_vmm *vmm, CUdevice peer);

static inline CUdeviceptr ebb_vmm_address(const ebb_vmm *vmm, uint32_t page) {
    return vmm->base + page * vmm->page_bytes;
}

#endif
