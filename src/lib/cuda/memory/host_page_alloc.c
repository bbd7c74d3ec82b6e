#include "lib/cuda/memory/host_page_alloc.h"

#include "base/numbers.h"
#include "base/process.h"
#include "lib/runtime/settings.h"

#include <string.h>

enum { SAMPLE_BYTES = 4096 };

#define RESERVED_BYTES (UINT64_C(1) << 41)

/* Allocated at a time. A thread that needs pages, or is exiting, waits for at most one piece. */
#define PIECE_BYTES (128 * EBB_MIB)

static bool allow_access(const ebb_host_page_alloc *a, CUdeviceptr address, size_t count) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, a->device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return EBB_CU(cuMemSetAccess, address, count * a->page_bytes, &access, 1);
}

static bool make_handle(const ebb_host_page_alloc *a, CUmemLocation location, ebb_host_page *page) {
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    if (!EBB_CU(cuMemCreate, &page->handle, a->page_bytes, &kind, 0))
        return false;
    if (EBB_CU(cuMemMap, page->address, a->page_bytes, 0, page->handle, 0))
        return true;
    ebb_cu.cuMemRelease(page->handle);
    return false;
}

static void drop_handle(const ebb_host_page_alloc *a, const ebb_host_page *page) {
    ebb_cu.cuMemUnmap(page->address, a->page_bytes);
    ebb_cu.cuMemRelease(page->handle);
}

/* This and the next allocate `count` pages, numbered from `first`: all or none. */
static bool make_handles(const ebb_host_page_alloc *a, size_t first, size_t count,
                         ebb_host_page *pages) {
    size_t done = 0;
    for (; done < count; done++) {
        pages[done] = (ebb_host_page){.address = a->base + (first + done) * a->page_bytes};
        if (!make_handle(a, (CUmemLocation){a->location, 0}, &pages[done]))
            break;
    }
    if (done == count && allow_access(a, pages->address, count))
        return true;
    while (done)
        drop_handle(a, &pages[--done]);
    return false;
}

static bool make_pages(const ebb_host_page_alloc *a, size_t first, size_t count,
                       ebb_host_page *pages) {
    void *memory;
    if (a->mappable)
        return make_handles(a, first, count, pages);
    if (!EBB_CU(cuMemHostAlloc, &memory, count * a->page_bytes, CU_MEMHOSTALLOC_PORTABLE))
        return false;
    for (size_t i = 0; i < count; i++)
        pages[i] =
            (ebb_host_page){(uintptr_t)memory + i * a->page_bytes, .starts_allocation = i == 0};
    return true;
}

/* Call under the lock, which it releases while it allocates. */
static bool add_pages(ebb_host_page_alloc *a, size_t count) {
    size_t first = a->made_count;
    ebb_host_page *pages = EBB_NEW(ebb_host_page, count);
    pthread_mutex_unlock(&a->lock);
    bool made = make_pages(a, first, count, pages);
    pthread_mutex_lock(&a->lock);
    for (size_t i = 0; made && i < count; i++)
        EBB_PUSH(a->ready, pages[i]);
    a->made_count += made ? count : 0;
    free(pages);
    return made;
}

/* Tests what eviction needs: maps a page at a second address, and copies to it and back. */
static bool copies_work(const ebb_host_page_alloc *a, const ebb_host_page *page, CUstream stream) {
    CUdeviceptr alias = page->address + a->page_bytes;
    ebb_host_page sample = {.address = alias + a->page_bytes};
    if (!EBB_CU(cuMemMap, alias, a->page_bytes, 0, page->handle, 0))
        return false;
    bool sampled = make_handle(a, (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, a->device}, &sample);
    bool works = sampled && allow_access(a, alias, 1) && allow_access(a, sample.address, 1) &&
                 EBB_CU(cuMemcpyAsync, page->address, sample.address, SAMPLE_BYTES, stream) &&
                 EBB_CU(cuMemcpyAsync, sample.address, page->address, SAMPLE_BYTES, stream);
    if (!EBB_CU(cuStreamSynchronize, stream))
        ebb_driver_abort("wait for the GPU");
    if (!EBB_CU(cuMemUnmap, alias, a->page_bytes) ||
        (sampled && !EBB_CU(cuMemUnmap, sample.address, a->page_bytes)))
        ebb_driver_abort("unmap a page");
    if (sampled)
        ebb_cu.cuMemRelease(sample.handle);
    return works;
}

void ebb_host_page_alloc_open(ebb_host_page_alloc *a, CUcontext context, CUdevice device,
                              uint64_t page_bytes, CUstream stream) {
    static const CUmemLocationType locations[] = {CU_MEM_LOCATION_TYPE_HOST,
                                                  CU_MEM_LOCATION_TYPE_HOST_NUMA};
    const char *forced = ebb_getenv("EBBTIDE_HOST_TIER");
    *a = (ebb_host_page_alloc){context, device, page_bytes, .lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
    if (forced && strcmp(forced, "pinned") == 0)
        return;
    if (!EBB_CU(cuMemAddressReserve, &a->base, RESERVED_BYTES, page_bytes, 0, 0)) {
        a->base = 0;
        return;
    }
    for (size_t i = 0; i < EBB_LENGTH(locations) && !a->mappable; i++) {
        ebb_host_page page;
        a->location = locations[i];
        if (!make_handles(a, 0, 1, &page))
            continue;
        a->mappable = copies_work(a, &page, stream);
        drop_handle(a, &page);
    }
}

void ebb_host_page_alloc_close(ebb_host_page_alloc *a, ebb_host_pages *pages) {
    ebb_host_page_alloc_stop(a);
    ebb_host_page_alloc_collect(a, pages, 0);
    EBB_EACH (page, *pages) {
        if (a->mappable)
            drop_handle(a, page);
        else if (page->starts_allocation)
            ebb_cu.cuMemFreeHost((void *)(uintptr_t)page->address);
    }
    if (a->base)
        ebb_cu.cuMemAddressFree(a->base, RESERVED_BYTES);
    free(a->ready.at);
}

/* In relaxed capture mode, this thread's calls do not invalidate another thread's graph capture. */
static void *allocate_ahead(void *allocator) {
    ebb_host_page_alloc *a = allocator;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    size_t piece_count = EBB_MAX(PIECE_BYTES / a->page_bytes, 1);
    ebb_the_caller = EBB_CALLER_OURS;
    bool able =
        EBB_CU(cuThreadExchangeStreamCaptureMode, &mode) && EBB_CU(cuCtxPushCurrent, a->context);
    pthread_mutex_lock(&a->lock);
    while (able && a->made_count < a->wanted_count) {
        able = add_pages(a, EBB_MIN(a->wanted_count - a->made_count, piece_count));
        pthread_cond_broadcast(&a->changed);
    }
    a->working = false;
    pthread_cond_broadcast(&a->changed);
    pthread_mutex_unlock(&a->lock);
    return NULL;
}

static void join_thread(ebb_host_page_alloc *a) {
    if (a->joinable)
        pthread_join(a->thread, NULL);
    a->joinable = false;
}

void ebb_host_page_alloc_ahead(ebb_host_page_alloc *a, size_t count) {
    pthread_mutex_lock(&a->lock);
    a->wanted_count = count;
    if (!a->working && a->made_count < count) {
        join_thread(a);
        a->working = a->joinable = ebb_start_thread(&a->thread, allocate_ahead, a) == 0;
    }
    pthread_mutex_unlock(&a->lock);
}

void ebb_host_page_alloc_stop(ebb_host_page_alloc *a) {
    ebb_host_page_alloc_ahead(a, 0);
    join_thread(a);
}

bool ebb_host_page_alloc_collect(ebb_host_page_alloc *a, ebb_host_pages *pages, size_t count) {
    pthread_mutex_lock(&a->lock);
    while (a->working && a->made_count < count)
        pthread_cond_wait(&a->changed, &a->lock);
    bool enough = a->made_count >= count || add_pages(a, count - a->made_count);
    EBB_EACH (page, a->ready)
        EBB_PUSH(*pages, *page);
    a->ready.count = 0;
    pthread_mutex_unlock(&a->lock);
    return enough;
}
