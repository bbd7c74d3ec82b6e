/* The runtime's backend for a GPU: maps pages and copies them to and from host memory.
 *
 * A planned copy maps nothing and never blocks the host. Paging off plan waits for all GPU work
 * that is not blocked. It maps an evicted page's address onto its copy in host memory, or leaves it
 * unmapped if host pages cannot be mapped. */
#ifndef EBB_LIB_CUDA_BACKEND_BACKEND_H
#define EBB_LIB_CUDA_BACKEND_BACKEND_H

#include "lib/cuda/backend/busy_pages.h"
#include "lib/cuda/memory/host_pool.h"
#include "lib/cuda/memory/vmm.h"
#include "lib/cuda/streams/sync.h"
#include "lib/runtime/backend.h"
#include "protocol/gpu.h"

typedef struct {
    ebb_backend backend;
    ebb_gpu *gpu;
    ebb_stream_sync *sync;
    ebb_vmm vmm;
    ebb_host_pool host_pool;
    EBB_VEC(uint32_t) host_copies;     /* by page: its copy's index in the host pool, or EBB_NONE */
    EBB_VEC(uint32_t) deferred_unmaps; /* pages to unmap once blocked work has finished */
    bool validating; /* unmap swapped-out blocks, so that a hidden access faults */
} ebb_cuda_backend;

/* Initialises gpu->backend and the memory under it. */
ebb_status ebb_cuda_backend_open(ebb_gpu *gpu, uint64_t page_bytes, ebb_error *err);

/* Does the deferred unmaps whose pages are no longer busy. */
void ebb_cuda_backend_unmap_deferred(ebb_cuda_backend *cuda);

void ebb_cuda_backend_close(ebb_cuda_backend *cuda); /* after a drain */

#endif
