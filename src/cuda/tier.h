/* The slow tier: a pool of host pages, which grows to the most that are in use at once. They are
 * host-located handles, which a block's address can be mapped onto; or, where the driver has none,
 * pinned memory. Our context is current for every call. */
#ifndef EBB_CUDA_TIER_H
#define EBB_CUDA_TIER_H

#include "base/link.h"
#include "base/memory.h"
#include "cuda/driver.h"

typedef struct {
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle; /* if the tier is mappable */
    bool begins;                         /* a pinned allocation, out of which no copy may run */
    bool taken;
} ebb_host_page;

typedef struct {
    CUdevice device;
    uint64_t page_bytes;
    bool mappable;
    CUmemLocationType location;
    CUdeviceptr mirror; /* where the handles are mapped, in order, for copies */
    EBB_VEC(ebb_host_page) pages;
    size_t taken_count, lowest_vacant;
} ebb_tier;

/* Tries which kind of page the driver has. */
void ebb_tier_open(ebb_tier *tier, CUdevice device, uint64_t page_bytes);
void ebb_tier_close(ebb_tier *tier); /* after a drain */

/* The lowest vacant pages. False if the host has no more to pin. */
bool ebb_tier_take(ebb_tier *tier, uint32_t count, uint32_t *pages);
void ebb_tier_give(ebb_tier *tier, uint32_t page);

/* Queues copies between consecutive pages of the device and these. */
bool ebb_tier_copy(const ebb_tier *tier, ebb_way way, CUdeviceptr address, uint32_t count,
                   const uint32_t *pages, CUstream stream);

#endif
