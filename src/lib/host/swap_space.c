#include "lib/host/swap_space.h"

#include <fcntl.h>
#include <sys/mman.h>

/* Stale space holds nothing. It is skipped if the last sweep found it in too short a run. */
enum { NO_SPACE, LIVE_SPACE, STALE_SPACE, SKIPPED_SPACE };

/* A gap between swapped-out pages splits their mapping in three, and a process may have only about
 * 65,000. So a gap shorter than this maps the file too, and the kernel joins them again. */
enum { MIN_GAP_PAGES = 64 };

static void set_space(ebb_host *host, uint32_t page, uint8_t space) {
    host->stale_pages += (space == STALE_SPACE) - (host->swap_space.at[page] == STALE_SPACE);
    host->swap_space.at[page] = space;
}

void ebb_host_use_swap_space(ebb_host *host, uint32_t first, uint32_t count) {
    while (host->swap_space.count < (size_t)first + count)
        EBB_PUSH(host->swap_space, NO_SPACE);
    for (uint32_t page = first; page < first + count; page++)
        set_space(host, page, LIVE_SPACE);
}

/* A file system that cannot do this keeps the space. */
static void punch_hole(ebb_host *host, uint32_t first, uint32_t end) {
    uint64_t page_bytes = host->backend.page_bytes;
    ebb_host_check_files(host);
    fallocate(host->file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              (off_t)(first * page_bytes), (off_t)((end - first) * page_bytes));
    for (uint32_t page = first; page < end && page < host->swap_space.count; page++)
        set_space(host, page, NO_SPACE);
}

static void sweep(ebb_host *host) {
    const uint8_t *space = host->swap_space.at;
    for (uint32_t first = 0, end; first < host->swap_space.count; first = end + 1) {
        bool has_stale = false;
        for (end = first; end < host->swap_space.count && space[end] != LIVE_SPACE; end++)
            has_stale |= space[end] == STALE_SPACE;
        if (has_stale && (end - first) * host->backend.page_bytes >= EBB_MIN_HOLE_BYTES)
            punch_hole(host, first, end);
        for (uint32_t page = first; has_stale && page < end; page++)
            if (space[page] == STALE_SPACE)
                set_space(host, page, SKIPPED_SPACE);
    }
}

static bool are_on_file(const ebb_host *host, uint32_t first, uint32_t count) {
    for (uint32_t page = first; page < first + count; page++)
        if (page >= host->pages.count || !host->pages.at[page].on_file)
            return false;
    return true;
}

void ebb_host_discard(ebb_backend *backend, uint32_t first, uint32_t count) {
    ebb_host *host = (ebb_host *)backend;
    bool is_short = count < MIN_GAP_PAGES, on_file = are_on_file(host, first, count);
    if (!is_short || (!on_file && host->cache.on))
        ebb_host_unmap(host, first, count);
    if (is_short && !on_file) {
        ebb_host_check_files(host);
        ebb_host_map(host, (ebb_pages){first, count, NULL}, MAP_SHARED);
    }
    if (on_file && !is_short)
        punch_hole(host, first, first + count);
}

void ebb_host_free_slow(ebb_backend *backend, uint32_t first, uint32_t count) {
    ebb_host *host = (ebb_host *)backend;
    for (uint32_t page = first; page < first + count && page < host->swap_space.count; page++)
        if (host->swap_space.at[page] == LIVE_SPACE)
            set_space(host, page, STALE_SPACE);
    if (host->stale_pages * backend->page_bytes > host->stale_limit_bytes)
        sweep(host);
}
