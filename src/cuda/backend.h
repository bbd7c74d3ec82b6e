/* The runtime's backend for a GPU. A planned copy maps nothing and never blocks the host. Paging
 * drains the GPU, and leaves an evicted page's address on its copy in host memory, or unmapped if
 * the tier is not mappable. */
#ifndef EBB_CUDA_BACKEND_H
#define EBB_CUDA_BACKEND_H

#include "cuda/order.h"
#include "cuda/space.h"
#include "cuda/tier.h"
#include "runtime/backend.h"
#include "runtime/summary.h"
#include "trace/gpu.h"

typedef struct {
    ebb_backend backend;
    ebb_order *order;
    ebb_summary *summary;
    ebb_space space;
    ebb_tier tier;
    EBB_VEC(uint32_t) copies; /* by page: the tier's page that holds its bytes, or EBB_NONE */
    bool validating;          /* an absent window is really unmapped, so that using it faults */
} ebb_cuda_backend;

/* Borrows the order and the summary. */
ebb_status ebb_cuda_backend_open(ebb_cuda_backend *cuda, ebb_order *order, CUdevice device,
                                 uint64_t page_bytes, ebb_summary *summary, ebb_error *err);
void ebb_cuda_backend_close(ebb_cuda_backend *cuda); /* after a drain */

#endif
