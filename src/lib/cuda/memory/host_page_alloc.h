/* Allocates the pinned host pages that swapped blocks are copied to. That takes far longer than the
 * copies (0.3 to 0.5 ms a MiB on an H100), so a background thread allocates ahead what a plan
 * needs.
 *
 * A page is a cuMemCreate handle in host memory, onto which a block's address can be mapped; or, if
 * the driver has no such handles, memory from cuMemHostAlloc. A handle can only be mapped whole, so
 * each is one page. Handles are mapped in order in one address range, so a copy may span many.
 *
 * Call one function at a time, with our context current. */
#ifndef EBB_LIB_CUDA_MEMORY_HOST_PAGE_ALLOC_H
#define EBB_LIB_CUDA_MEMORY_HOST_PAGE_ALLOC_H

#include "base/alloc.h"
#include "lib/cuda/driver/driver.h"

#include <pthread.h>

typedef struct {
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle; /* if it is mappable */
    bool starts_allocation; /* first page of a cuMemHostAlloc; no copy may span two of those */
    bool in_use;
} ebb_host_page;

typedef EBB_VEC(ebb_host_page) ebb_host_pages;

typedef struct {
    CUcontext context;
    CUdevice device;
    uint64_t page_bytes;
    bool mappable;
    CUmemLocationType location;
    CUdeviceptr base; /* where the handles are mapped */
    pthread_t thread;
    bool joinable;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t changed;
    bool working;
    size_t made_count, wanted_count;
    ebb_host_pages ready; /* allocated, and not yet collected */
} ebb_host_page_alloc;

/* Finds out which kind of page the driver supports, with test copies on the stream. */
void ebb_host_page_alloc_open(ebb_host_page_alloc *allocator, CUcontext context, CUdevice device,
                              uint64_t page_bytes, CUstream stream);

/* Releases all pages. `pages` are those collected so far. */
void ebb_host_page_alloc_close(ebb_host_page_alloc *allocator, ebb_host_pages *pages);

/* Allocates pages in the background until there are `count` in all. It stops silently if the driver
 * fails. */
void ebb_host_page_alloc_ahead(ebb_host_page_alloc *allocator, size_t count);

/* Returns once the thread has ended. This needs no context. */
void ebb_host_page_alloc_stop(ebb_host_page_alloc *allocator);

/* Appends the pages that are ready to `pages`, waiting for more or allocating them until there are
 * `count`. Returns false if the host can pin no more. */
bool ebb_host_page_alloc_collect(ebb_host_page_alloc *allocator, ebb_host_pages *pages,
                                 size_t count);

#endif
