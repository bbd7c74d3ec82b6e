#include "lib/host/swap_space.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { NO_SPACE, LIVE_SPACE, STALE_SPACE };

/* A gap between swapped-out pages splits their mapping in three, and a process may have only about
 * 65,000. So a gap shorter than this maps a hole in the file, and the kernel joins them again. */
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
    for (uint32_t page = first; page < end; page++)
        set_space(host, page, NO_SPACE);
}

static void punch_holes(ebb_host *host, uint32_t first, size_t count, uint8_t space) {
    size_t last = EBB_MIN(first + count, host->swap_space.count);
    for (uint32_t end; first < last; first = end + 1) {
        for (end = first; end < last && host->swap_space.at[end] == space;)
            end++;
        if (end > first)
            punch_hole(host, first, end);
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
    if (on_file)
        punch_holes(host, first, count, LIVE_SPACE);
}

void ebb_host_free_slow(ebb_backend *backend, uint32_t first, uint32_t count) {
    ebb_host *host = (ebb_host *)backend;
    for (uint32_t page = first; page < first + count && page < host->swap_space.count; page++)
        if (host->swap_space.at[page] == LIVE_SPACE)
            set_space(host, page, STALE_SPACE);
    if (host->stale_pages * backend->page_bytes > host->stale_limit_bytes)
        punch_holes(host, 0, host->swap_space.count, STALE_SPACE);
}
