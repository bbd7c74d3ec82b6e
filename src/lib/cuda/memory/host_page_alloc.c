#include "lib/cuda/memory/host_page_alloc.h"

#include "base/numbers.h"
#include "base/process.h"
#include "lib/runtime/settings.h"

#include <string.h>

enum { SAMPLE_BYTES = 4096 };

#define RESERVED_BYTES (UINT64_C(1) << 41)

/* Allocated at a time. A thread that needs pages, or is exiting, waits for at most one piece. */
#define PIECE_BYTES (128 * EBB_MIB)

static bool allow_access(const ebb_host_page_alloc *p, CUdeviceptr address, size_t count) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, p->device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return EBB_CU(cuMemSetAccess, address, count * p->page_bytes, &access, 1);
}

static bool make_handle(const ebb_host_page_alloc *p, CUmemLocation location, ebb_host_page *page) {
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    if (!EBB_CU(cuMemCreate, &page->handle, p->page_bytes, &kind, 0))
        return false;
    if (EBB_CU(cuMemMap, page->address, p->page_bytes, 0, page->handle, 0))
        return true;
    ebb_cu.cuMemRelease(page->handle);
    return false;
}

static void drop_handle(const ebb_host_page_alloc *p, const ebb_host_page *page) {
    ebb_cu.cuMemUnmap(page->address, p->page_bytes);
    ebb_cu.cuMemRelease(page->handle);
}

/* This and the next allocate `count` pages, numbered from `first`: all or none. */
static bool make_handles(const ebb_host_page_alloc *p, size_t first, size_t count,
                         ebb_host_page *pages) {
    size_t done = 0;
    for (; done < count; done++) {
        pages[done] = (ebb_host_page){.address = p->base + (first + done) * p->page_bytes};
        if (!make_handle(p, (CUmemLocation){p->location, 0}, &pages[done]))
            break;
    }
    if (done == count && allow_access(p, pages->address, count))
        return true;
    while (done)
        drop_handle(p, &pages[--done]);
    return false;
}

static bool make_pages(const ebb_host_page_alloc *p, size_t first, size_t count,
                       ebb_host_page *pages) {
    void *memory;
    if (p->mappable)
        return make_handles(p, first, count, pages);
    if (!EBB_CU(cuMemHostAlloc, &memory, count * p->page_bytes, CU_MEMHOSTALLOC_PORTABLE))
        return false;
    for (size_t i = 0; i < count; i++)
        pages[i] =
            (ebb_host_page){(uintptr_t)memory + i * p->page_bytes, .starts_allocation = i == 0};
    return true;
}

/* Call under the lock, which it releases while it allocates. */
static bool add_pages(ebb_host_page_alloc *p, size_t count) {
    size_t first = p->made_count;
    ebb_host_page *pages = EBB_NEW(ebb_host_page, count);
    pthread_mutex_unlock(&p->lock);
    bool made = make_pages(p, first, count, pages);
    pthread_mutex_lock(&p->lock);
    for (size_t i = 0; made && i < count; i++)
        EBB_PUSH(p->ready, pages[i]);
    p->made_count += made ? count : 0;
    free(pages);
    return made;
}

/* Tests what eviction needs: maps a page at a second address, and copies to it and back. */
static bool copies_work(const ebb_host_page_alloc *p, const ebb_host_page *page, CUstream stream) {
    CUdeviceptr alias = page->address + p->page_bytes;
    ebb_host_page sample = {.address = alias + p->page_bytes};
    if (!EBB_CU(cuMemMap, alias, p->page_bytes, 0, page->handle, 0))
        return false;
    bool sampled = make_handle(p, (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, p->device}, &sample);
    bool works = sampled && allow_access(p, alias, 1) && allow_access(p, sample.address, 1) &&
                 EBB_CU(cuMemcpyAsync, page->address, sample.address, SAMPLE_BYTES, stream) &&
                 EBB_CU(cuMemcpyAsync, sample.address, page->address, SAMPLE_BYTES, stream);
    if (!EBB_CU(cuStreamSynchronize, stream))
        ebb_driver_abort("wait for the GPU");
    if (!EBB_CU(cuMemUnmap, alias, p->page_bytes) ||
        (sampled && !EBB_CU(cuMemUnmap, sample.address, p->page_bytes)))
        ebb_driver_abort("unmap a page");
    if (sampled)
        ebb_cu.cuMemRelease(sample.handle);
    return works;
}

void ebb_host_page_alloc_open(ebb_host_page_alloc *p, CUcontext context, CUdevice device,
                              uint64_t page_bytes, CUstream stream) {
    static const CUmemLocationType locations[] = {CU_MEM_LOCATION_TYPE_HOST,
                                                  CU_MEM_LOCATION_TYPE_HOST_NUMA};
    const char *forced = ebb_getenv("EBBTIDE_HOST_TIER");
    *p = (ebb_host_page_alloc){context, device, page_bytes, .lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
    if (forced && strcmp(forced, "pinned") == 0)
        return;
    if (!EBB_CU(cuMemAddressReserve, &p->base, RESERVED_BYTES, page_bytes, 0, 0)) {
        p->base = 0;
        return;
    }
    for (size_t i = 0; i < EBB_LENGTH(locations) && !p->mappable; i++) {
        ebb_host_page page;
        p->location = locations[i];
        if (!make_handles(p, 0, 1, &page))
            continue;
        p->mappable = copies_work(p, &page, stream);
        drop_handle(p, &page);
    }
}

void ebb_host_page_alloc_close(ebb_host_page_alloc *p, ebb_host_pages *pages) {
    ebb_host_page_alloc_stop(p);
    ebb_host_page_alloc_collect(p, pages, 0);
    EBB_EACH (page, *pages) {
        if (p->mappable)
            drop_handle(p, page);
        else if (page->starts_allocation)
            ebb_cu.cuMemFreeHost((void *)(uintptr_t)page->address);
    }
    if (p->base)
        ebb_cu.cuMemAddressFree(p->base, RESERVED_BYTES);
    free(p->ready.at);
}

/* In relaxed capture mode, this thread's calls do not invalidate another thread's graph capture. */
static void *allocate_ahead(void *allocator) {
    ebb_host_page_alloc *p = allocator;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    size_t piece_count = EBB_MAX(PIECE_BYTES / p->page_bytes, 1);
    ebb_the_caller = EBB_CALLER_OURS;
    bool able =
        EBB_CU(cuThreadExchangeStreamCaptureMode, &mode) && EBB_CU(cuCtxPushCurrent, p->context);
    pthread_mutex_lock(&p->lock);
    while (able && p->made_count < p->wanted_count) {
        able = add_pages(p, EBB_MIN(p->wanted_count - p->made_count, piece_count));
        pthread_cond_broadcast(&p->changed);
    }
    p->working = false;
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

static void join_thread(ebb_host_page_alloc *p) {
    if (p->joinable)
        pthread_join(p->thread, NULL);
    p->joinable = false;
}

void ebb_host_page_alloc_ahead(ebb_host_page_alloc *p, size_t count) {
    pthread_mutex_lock(&p->lock);
    p->wanted_count = count;
    if (!p->working && p->made_count < count) {
        join_thread(p);
        p->working = p->joinable = ebb_start_thread(&p->thread, allocate_ahead, p) == 0;
    }
    pthread_mutex_unlock(&p->lock);
}

void ebb_host_page_alloc_stop(ebb_host_page_alloc *p) {
    ebb_host_page_alloc_ahead(p, 0);
    join_thread(p);
}

bool ebb_host_page_alloc_collect(ebb_host_page_alloc *p, ebb_host_pages *pages, size_t count) {
    pthread_mutex_lock(&p->lock);
    while (p->working && p->made_count < count)
        pthread_cond_wait(&p->changed, &p->lock);
    bool enough = p->made_count >= count || add_pages(p, count - p->made_count);
    EBB_EACH (page, p->ready)
        EBB_PUSH(*pages, *page);
    p->ready.count = 0;
    pthread_mutex_unlock(&p->lock);
    return enough;
}
