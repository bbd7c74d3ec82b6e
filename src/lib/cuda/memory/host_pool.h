/* The slow tier: a pool of host pages, which planned copies and the pager share. It grows to what a
 * plan needs, or to the most that are in use at once. Our context is current for every call. */
#ifndef EBB_LIB_CUDA_MEMORY_HOST_POOL_H
#define EBB_LIB_CUDA_MEMORY_HOST_POOL_H

#include "base/link_speed.h"
#include "lib/cuda/memory/host_page_alloc.h"
#include "protocol/compiled_plan.h"

typedef struct {
    ebb_host_page_alloc allocator;
    uint64_t page_bytes;
    bool mappable; /* a block's address can be mapped onto its pages */
    ebb_host_pages pages;
    size_t used_count, lowest_free;
    size_t expected_count;   /* of a script whose pages are yet to be asked for; else 0 */
    uint64_t starting_bytes; /* in use on the GPU, at which they will be */
} ebb_host_pool;

/* The stream is for trial copies. The context is for pages made ahead, and else may be NULL. */
void ebb_host_pool_open(ebb_host_pool *tier, CUcontext context, CUdevice device,
                        uint64_t page_bytes, CUstream stream);
void ebb_host_pool_close(ebb_host_pool *tier); /* after a drain */

/* Has the pages that a script needs made ahead, once the GPU holds enough to show that the script
 * is for it. That may be NULL. These need no context. */
void ebb_host_pool_expect_plan(ebb_host_pool *tier, const ebb_compiled_plan *script,
                               uint64_t held_bytes);
void ebb_host_pool_note_gpu_bytes(ebb_host_pool *tier, uint64_t held_bytes);

/* Vacant pages, in one run if there is one. False if the host has no more to pin. */
bool ebb_host_pool_alloc(ebb_host_pool *tier, uint32_t count, uint32_t *pages);
void ebb_host_pool_free(ebb_host_pool *tier, uint32_t page);

/* Queues copies between consecutive pages of the device and these: one for each run. */
bool ebb_host_pool_copy(const ebb_host_pool *tier, ebb_direction way, CUdeviceptr address,
                        uint32_t count, const uint32_t *pages, CUstream stream);

#endif
