/* The runtime's backend for a GPU. A planned copy maps nothing and never blocks the host. Paging
 * waits for all work that is not stuck, and leaves an evicted page's address on its copy in host
 * memory, or unmapped if the tier is not mappable. */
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
    EBB_VEC(uint32_t) host_copies; /* by page: the tier's page that holds its bytes, or EBB_NONE */
    EBB_VEC(uint32_t) deferred_unmaps; /* pages that are to be unmapped once stuck work has ended */
    bool validating; /* an absent window is really unmapped, so that using it faults */
} ebb_cuda_backend;

/* Opens gpu->cuda. */
ebb_status ebb_cuda_backend_open(ebb_gpu *gpu, uint64_t page_bytes, ebb_error *err);

/* Unmaps the lingering pages that are no longer busy. */
void ebb_cuda_backend_unmap_deferred(ebb_cuda_backend *cuda);

void ebb_cuda_backend_close(ebb_cuda_backend *cuda); /* after a drain */

#endif
