/* The state of the CPU backend, and the mapping of its pages onto frames (a memfd) or onto the swap
 * file. The functions are private to this folder, but for ebb_host_address. */
#ifndef EBB_LIB_HOST_MAPPING_H
#define EBB_LIB_HOST_MAPPING_H

#include "base/hash_map.h"
#include "base/swap_file.h"
#include "lib/host/io_queue.h"
#include "lib/host/page_table_cache.h"
#include "lib/runtime/backend.h"

typedef struct {
    char *relocated_to; /* or NULL, if it is mapped at its own address */
    uint32_t frame;     /* that it is a shared mapping of, or EBB_NONE */
    bool on_file;       /* it is a shared mapping of the swap file */
} ebb_page_mapping;

typedef struct {
    ebb_backend backend; /* first, so that a pointer to it is one to the host */
    int frames_fd;
    uint64_t frames_bytes;
    int pagemap_fd; /* -1 where the kernel does not tell which pages were written */
    ebb_swap_file file;
    uint64_t identity; /* of the files behind frames_fd and file */
    ebb_io_queue io_queues[2];
    bool warned;
    uint64_t system_page_bytes;
    EBB_VEC(ebb_page_mapping) pages;
    EBB_VEC(uint8_t) swap_space; /* by page; see swap_space.h */
    uint32_t stale_pages;        /* whose space in the file holds nothing */
    uint64_t stale_limit_bytes;
    EBB_VEC(bool) read_only; /* by system page */
    EBB_VEC(struct ebb_protected_block) protected_blocks;
    ebb_map protected_by_offset;
    ebb_page_table_cache cache;
    bool tried_cache;
    ebb_swap_file originals; /* of dropped blocks; opened when it is first needed */
    size_t original_count;
    ebb_swap_file fork_file; /* during a fork */
    uint64_t fork_file_bytes;
    ebb_error fork_error;
} ebb_host;

/* Where a byte is mapped. */
static inline char *ebb_host_address(const ebb_host *host, uint64_t offset_bytes) {
    uint64_t page = offset_bytes / host->backend.page_bytes;
    char *relocated = page < host->pages.count ? host->pages.at[page].relocated_to : NULL;
    return relocated ? relocated + offset_bytes % host->backend.page_bytes
                     : host->backend.base + offset_bytes;
}

/* How many of these pages, from the first on, have consecutive addresses. */
uint32_t ebb_host_contiguous_pages(const ebb_host *host, uint32_t first, uint32_t count);

/* Maps pages onto their frames, or with no frames onto the file. `flags` has MAP_SHARED or
 * MAP_PRIVATE. What is write-protected stays so throughout. */
bool ebb_host_map(ebb_host *host, ebb_pages pages, int flags);
void ebb_host_unmap(ebb_host *host, uint32_t first, uint32_t count);

/* The first gives unmapped pages other addresses, and leaves their own inaccessible. The second
 * moves whatever they map back. Neither uses the frames of `pages`. */
void ebb_host_relocate(ebb_host *host, ebb_pages pages);
void ebb_host_end_relocation(ebb_host *host, ebb_pages pages);

/* From now on, unmapped frames keep their page table entries, and so count as resident. */
void ebb_host_use_page_table_cache(ebb_host *host);

/* Call before a copy, for pages with consecutive addresses. Moves their entries to the cache, and
 * returns whether the frames can be copied through that. */
bool ebb_host_cache_for_copy(ebb_host *host, ebb_pages pages);

/* A hash of the inodes behind frames_fd and file; 0 if either is closed. */
uint64_t ebb_host_identify(const ebb_host *host);

/* Aborts if the program has closed our descriptors, whose numbers may now refer to its own
 * files. */
void ebb_host_check_files(const ebb_host *host);

/* Makes sure that the memfd holds these frames. */
bool ebb_host_make_frames(ebb_host *host, ebb_pages pages);

/* How many pages from the index-th on lie on consecutive frames. */
uint32_t ebb_host_run_length(ebb_pages pages, uint32_t index);

/* Warns about the first failure only, and returns false. */
bool ebb_host_warn_once(ebb_host *host, const char *what, int cause);

/* For a failure after which some block would have wrong bytes. */
_Noreturn void ebb_host_abort(const char *what, int cause);

#endif
