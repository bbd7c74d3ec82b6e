/* Keeps the kernel's page table entries for frames that are not mapped, at addresses of its own.
 * Moving entries with mremap costs about a tenth of tearing them down and making them again, and a
 * plan that swaps or drops blocks maps each of those frames several times a step.
 *
 * The kernel must support MREMAP_DONTUNMAP for shared memory (Linux 5.13). Without that, or after
 * any failure, the cache is off and the functions that return bool fail. */
#ifndef EBB_LIB_HOST_PAGE_TABLE_CACHE_H
#define EBB_LIB_HOST_PAGE_TABLE_CACHE_H

#include "base/alloc.h"

#include <stdbool.h>
#include <stdint.h>

/* For mmap, to reserve addresses. */
#define EBB_RESERVE_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* All zeros is off. */
typedef struct {
    char *base; /* frame 0's address */
    uint64_t reserved_bytes, frame_bytes;
    int frames_fd;
    bool on;
    EBB_VEC(bool) cached; /* by frame */
} ebb_page_table_cache;

/* Consecutive frames, and where they are mapped or are to be. */
typedef struct {
    char *address;
    uint32_t first, count;
    bool read_only;
} ebb_frame_mapping;

/* `frames_fd` is the memfd, which must not be empty. */
void ebb_page_table_cache_open(ebb_page_table_cache *cache, int frames_fd, uint64_t frame_bytes,
                               uint64_t reserved_bytes);
void ebb_page_table_cache_close(ebb_page_table_cache *cache);

/* Takes a shared mapping's entries. The mapping stays valid, for the caller to replace. */
void ebb_page_table_cache_put(ebb_page_table_cache *cache, ebb_frame_mapping mapping);

/* Maps any of these frames that it does not have, so that all can be copied through its own
 * addresses until they are taken. If it is turned off meanwhile, such a copy fails. */
bool ebb_page_table_cache_map(ebb_page_table_cache *cache, uint32_t first, uint32_t count);

static inline bool ebb_page_table_cache_has(const ebb_page_table_cache *cache, uint32_t frame) {
    return cache->on && frame < cache->cached.count && cache->cached.at[frame];
}

/* Maps frames that it has. On failure the caller must map them. */
bool ebb_page_table_cache_take(ebb_page_table_cache *cache, ebb_frame_mapping mapping);

/* Maps frames at another address, with the entries and the protection that they have at `from`. On
 * failure the caller must map them. */
bool ebb_page_table_cache_move(ebb_page_table_cache *cache, char *from, ebb_frame_mapping to);

#endif
