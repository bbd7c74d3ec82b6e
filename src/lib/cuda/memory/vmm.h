/* Our range of the GPU's addresses, and the frames under it, by the virtual memory API. Mapping is
 * not ordered with any stream: whoever unmaps has waited. Every call is in our context. */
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
    _Atomic uint64_t held_bytes; /* in frames that are made */
} ebb_vmm;

/* The least page that the device maps, or 0 if the driver will not say. */
uint64_t ebb_vmm_granularity(CUdevice device);

bool ebb_vmm_open(ebb_vmm *space, CUdevice device, uint64_t page_bytes);
void ebb_vmm_close(ebb_vmm *space);

/* Makes the frame if need be. */
bool ebb_vmm_frame(ebb_vmm *space, uint32_t number, ebb_vmm_handle *handle);
void ebb_vmm_release(ebb_vmm *space, uint32_t number); /* which is mapped nowhere */

bool ebb_vmm_any_mapped(const ebb_vmm *space, uint32_t first, uint32_t count);

/* Maps all of these unmapped pages, or none. */
bool ebb_vmm_map(ebb_vmm *space, uint32_t first, uint32_t count, const ebb_vmm_handle *handles);

/* Those that are mapped. */
void ebb_vmm_unmap(ebb_vmm *space, uint32_t first, uint32_t count);

/* Lets another device use every page, now and later. */
bool ebb_vmm_grant_access(ebb_vmm *space, CUdevice peer);

static inline CUdeviceptr ebb_vmm_address(const ebb_vmm *space, uint32_t page) {
    return space->base + page * space->page_bytes;
}

#endif
