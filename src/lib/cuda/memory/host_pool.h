/* The pool of pinned host pages that holds swapped-out and evicted GPU pages. It grows to what a
 * plan needs, or to the most pages in use at once. Our context must be current for every call. */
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
    size_t expected_count;   /* pages that a plan needs, until they are requested; then 0 */
    uint64_t starting_bytes; /* request them once the GPU holds this much */
} ebb_host_pool;

/* The stream is for test copies. The context may be NULL if no pages are allocated ahead. */
void ebb_host_pool_open(ebb_host_pool *pool, CUcontext context, CUdevice device,
                        uint64_t page_bytes, CUstream stream);
void ebb_host_pool_close(ebb_host_pool *pool); /* after a drain */

/* Allocates ahead the pages that a plan (which may be NULL) needs, once the GPU holds enough to
 * show that the plan is meant for it. These need no context. */
void ebb_host_pool_expect_plan(ebb_host_pool *pool, const ebb_compiled_plan *plan,
                               uint64_t held_bytes);
void ebb_host_pool_note_gpu_bytes(ebb_host_pool *pool, uint64_t held_bytes);

/* Takes free pages, contiguous if possible. Returns false if the host can pin no more. */
bool ebb_host_pool_alloc(ebb_host_pool *pool, uint32_t count, uint32_t *pages);
void ebb_host_pool_free(ebb_host_pool *pool, uint32_t page);

/* The free pages, with those that have been allocated ahead. This needs no context. */
size_t ebb_host_pool_free_count(ebb_host_pool *pool);

/* Queues copies between consecutive GPU pages and these host pages: one for each contiguous run. */
bool ebb_host_pool_copy(const ebb_host_pool *pool, ebb_direction direction, CUdeviceptr address,
                        uint32_t count, const uint32_t *pages, CUstream stream);

#endif
