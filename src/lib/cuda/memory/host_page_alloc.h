/* Making the slow tier's host pages, which takes far longer than copying to them: on an H100, 0.3
 * to 0.5 ms for each MiB. So those that a plan will need are made ahead, by a thread of our own.
 *
 * They are host-located handles, which a block's address can be mapped onto; or, where the driver
 * has none, pinned memory. A handle can be mapped only as a whole, so each is one page. They lie in
 * order in one range of addresses, where a copy may span any number.
 *
 * Calls come one at a time, with our context current. */
#ifndef EBB_LIB_CUDA_MEMORY_HOST_PAGE_ALLOC_H
#define EBB_LIB_CUDA_MEMORY_HOST_PAGE_ALLOC_H

#include "base/alloc.h"
#include "lib/cuda/driver/driver.h"

#include <pthread.h>

typedef struct {
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle; /* if it is mappable */
    bool starts_allocation;              /* a pinned allocation, out of which no copy may run */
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
    ebb_host_pages ready; /* made, and not yet collected */
} ebb_host_page_alloc;

/* Tries which kind of page the driver has, with copies on the stream. */
void ebb_host_page_alloc_open(ebb_host_page_alloc *pinning, CUcontext context, CUdevice device,
                              uint64_t page_bytes, CUstream stream);

/* Releases all pages, of which these have been collected. */
void ebb_host_page_alloc_close(ebb_host_page_alloc *pinning, ebb_host_pages *pages);

/* Has pages made in the background until there are so many in all. If the driver refuses, that
 * stops without a word. */
void ebb_host_page_alloc_ahead(ebb_host_page_alloc *pinning, size_t count);

/* Returns once the thread has ended. This needs no context. */
void ebb_host_page_alloc_stop(ebb_host_page_alloc *pinning);

/* Adds the pages that are ready to those collected so far; and waits for more, or makes them, until
 * there are `count`. False if the host has no more to pin. */
bool ebb_host_page_alloc_collect(ebb_host_page_alloc *pinning, ebb_host_pages *pages, size_t count);

#endif
