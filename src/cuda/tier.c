#include "cuda/tier.h"

#include "base/numbers.h"
#include "runtime/settings.h"

#include <string.h>

enum { SAMPLE_BYTES = 4096 };

#define MIRROR_BYTES (UINT64_C(1) << 41)

/* The program's own copies share the copy engines, and get a turn between ours. */
#define LONGEST_COPY_BYTES (16 * EBB_MIB)

static bool map_page(const ebb_tier *t, ebb_host_page page) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, t->device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (!EBB_CU(cuMemMap, page.address, t->page_bytes, 0, page.handle, 0))
        return false;
    if (EBB_CU(cuMemSetAccess, page.address, t->page_bytes, &access, 1))
        return true;
    ebb_cu.cuMemUnmap(page.address, t->page_bytes);
    return false;
}

static bool add_handle(ebb_tier *t) {
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .location = {t->location, 0}};
    ebb_host_page page = {.address = t->mirror + t->pages.count * t->page_bytes};
    if (!EBB_CU(cuMemCreate, &page.handle, t->page_bytes, &kind, 0))
        return false;
    if (!map_page(t, page)) {
        ebb_cu.cuMemRelease(page.handle);
        return false;
    }
    EBB_PUSH(t->pages, page);
    return true;
}

/* Does what eviction will: gives the first page a second address, and copies to it and back. */
static bool first_handle_works(const ebb_tier *t) {
    ebb_host_page alias = {t->mirror + t->page_bytes, .handle = t->pages.at[0].handle};
    CUdeviceptr sample = 0;
    if (!map_page(t, alias))
        return false;
    bool works = EBB_CU(cuMemAlloc, &sample, SAMPLE_BYTES) &&
                 EBB_CU(cuMemcpyAsync, t->mirror, sample, SAMPLE_BYTES, NULL) &&
                 EBB_CU(cuMemcpyAsync, sample, t->mirror, SAMPLE_BYTES, NULL);
    if (!EBB_CU(cuCtxSynchronize, ))
        ebb_driver_give_up("wait for the GPU");
    if (sample)
        ebb_cu.cuMemFree(sample);
    if (!EBB_CU(cuMemUnmap, alias.address, t->page_bytes))
        ebb_driver_give_up("unmap a page");
    return works;
}

static bool add_pinned(ebb_tier *t, size_t count) {
    void *memory;
    if (!EBB_CU(cuMemHostAlloc, &memory, count * t->page_bytes, CU_MEMHOSTALLOC_PORTABLE))
        return false;
    for (size_t i = 0; i < count; i++)
        EBB_PUSH(t->pages, {(uintptr_t)memory + i * t->page_bytes, .begins = i == 0});
    return true;
}

static void drop_pages(ebb_tier *t) {
    EBB_EACH (page, t->pages) {
        if (t->mappable) {
            ebb_cu.cuMemUnmap(page->address, t->page_bytes);
            ebb_cu.cuMemRelease(page->handle);
        } else if (page->begins) {
            ebb_cu.cuMemFreeHost((void *)(uintptr_t)page->address);
        }
    }
    t->pages.count = t->taken_count = t->lowest_vacant = 0;
}

void ebb_tier_open(ebb_tier *t, CUdevice device, uint64_t page_bytes) {
    static const CUmemLocationType locations[] = {CU_MEM_LOCATION_TYPE_HOST,
                                                  CU_MEM_LOCATION_TYPE_HOST_NUMA};
    const char *forced = ebb_setting("EBBTIDE_HOST_TIER");
    *t = (ebb_tier){device, page_bytes, .mappable = false};
    if (forced && strcmp(forced, "pinned") == 0)
        return;
    if (!EBB_CU(cuMemAddressReserve, &t->mirror, MIRROR_BYTES, page_bytes, 0, 0)) {
        t->mirror = 0;
        return;
    }
    for (size_t i = 0; i < EBB_LENGTH(locations) && !t->mappable; i++) {
        t->location = locations[i];
        t->mappable = true;
        bool works = add_handle(t) && first_handle_works(t);
        drop_pages(t);
        t->mappable = works;
    }
}

void ebb_tier_close(ebb_tier *t) {
    drop_pages(t);
    if (t->mirror)
        ebb_cu.cuMemAddressFree(t->mirror, MIRROR_BYTES);
    free(t->pages.at);
    *t = (ebb_tier){0};
}

bool ebb_tier_take(ebb_tier *t, uint32_t count, uint32_t *pages) {
    while (t->pages.count < t->taken_count + count)
        if (!(t->mappable ? add_handle(t) : add_pinned(t, t->taken_count + count - t->pages.count)))
            return false;
    for (uint32_t i = 0; i < count; t->lowest_vacant++)
        if (!t->pages.at[t->lowest_vacant].taken) {
            t->pages.at[t->lowest_vacant].taken = true;
            pages[i++] = (uint32_t)t->lowest_vacant;
        }
    t->taken_count += count;
    return true;
}

void ebb_tier_give(ebb_tier *t, uint32_t page) {
    t->pages.at[page].taken = false;
    t->taken_count--;
    t->lowest_vacant = EBB_MIN(t->lowest_vacant, page);
}

bool ebb_tier_copy(const ebb_tier *t, ebb_way way, CUdeviceptr address, uint32_t count,
                   const uint32_t *pages, CUstream stream) {
    for (uint32_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && pages[end] == pages[end - 1] + 1 &&
                              !t->pages.at[pages[end]].begins &&
                              (end - first) * t->page_bytes < LONGEST_COPY_BYTES;)
            end++;
        CUdeviceptr fast = address + first * t->page_bytes,
                    slow = t->pages.at[pages[first]].address;
        if (!EBB_CU(cuMemcpyAsync, way == EBB_OUT ? slow : fast, way == EBB_OUT ? fast : slow,
                    (end - first) * t->page_bytes, stream))
            return false;
    }
    return true;
}
