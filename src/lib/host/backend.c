#include "lib/host/backend.h"

#include "base/process.h"
#include "ebbtide/ebbtide.h"
#include "lib/host/swap_space.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

static bool map(ebb_backend *backend, ebb_pages pages) {
    ebb_host *host = (ebb_host *)backend;
    return ebb_host_make_frames(host, pages) &&
           ebb_host_map(host, pages, MAP_SHARED | MAP_POPULATE);
}

/* Disk space is allocated first: a mapped write to a full disk would kill the program. */
bool ebb_host_map_slow(ebb_backend *backend, uint32_t first, uint32_t count) {
    ebb_host *host = (ebb_host *)backend;
    ebb_host_check_files(host);
    ebb_host_use_swap_space(host, first, count);
    int cause =
        ebb_swap_file_clear(&host->file, first * backend->page_bytes, count * backend->page_bytes);
    return cause ? ebb_host_warn_once(host, "make room on disk", cause)
                 : ebb_host_map(host, (ebb_pages){first, count, NULL}, MAP_SHARED);
}

/* The kernel reads no more than its own window for one request. */
void ebb_host_read_ahead(const ebb_host *host, ebb_page_range range) {
    enum { WINDOW_BYTES = 128 << 10 };
    uint64_t end = range.end * host->backend.page_bytes;
    for (uint64_t at = range.first * host->backend.page_bytes; at < end; at += WINDOW_BYTES)
        posix_fadvise(host->file.fd, (off_t)at, (off_t)EBB_MIN(end - at, WINDOW_BYTES),
                      POSIX_FADV_WILLNEED);
}

static void unmap(ebb_backend *backend, uint32_t first, uint32_t count) {
    ebb_host_unmap((ebb_host *)backend, first, count);
}

/* Reserves 1 TiB of addresses, or less if RLIMIT_AS requires. */
static ebb_status reserve(ebb_backend *backend, ebb_error *err) {
    struct rlimit limit;
    backend->reserved_bytes = UINT64_C(1) << 40;
    while (getrlimit(RLIMIT_AS, &limit) == 0 && backend->reserved_bytes > limit.rlim_cur / 2)
        backend->reserved_bytes /= 2;
    for (; backend->reserved_bytes >= 64 * backend->page_bytes; backend->reserved_bytes /= 2) {
        void *base = mmap(NULL, backend->reserved_bytes, PROT_NONE, EBB_RESERVE_FLAGS, -1, 0);
        if (base != MAP_FAILED) {
            backend->base = base;
            return EBB_OK;
        }
    }
    return ebb_fail(err, EBB_NO_MEMORY, "cannot reserve addresses: %s", strerror(errno));
}

ebb_status ebb_host_open(ebb_host *host, uint64_t page_bytes, ebb_error *err) {
    *host = (ebb_host){
        .backend = {.page_bytes = page_bytes,
                    .alignment_bytes = EBB_ALIGNMENT,
                    .remaps = true,
                    .map = map,
                    .unmap = unmap,
                    .discard = ebb_host_discard,
                    .free_slow = ebb_host_free_slow,
                    .move = ebb_host_move,
                    .start = ebb_host_start,
                    .await = ebb_host_await},
        .frames_fd = ebb_move_off_stdio(memfd_create("ebbtide", MFD_CLOEXEC)),
        .pagemap_fd = -1,
        .file.fd = -1,
        .system_page_bytes = (uint64_t)sysconf(_SC_PAGESIZE),
        .originals.fd = -1,
    };
    ebb_status status = EBB_OK;
    if (host->frames_fd < 0)
        status = ebb_fail(err, EBB_IO, "cannot make a memfd: %s", strerror(errno));
    else if (page_bytes % host->system_page_bytes)
        status = ebb_fail(err, EBB_BAD_INPUT,
                          "the plan's pages are smaller than this machine's; "
                          "record the program here");
    if (status != EBB_OK || (status = ebb_swap_file_open(&host->file, err)) != EBB_OK ||
        (status = reserve(&host->backend, err)) != EBB_OK) {
        ebb_host_close(host);
        return status;
    }
    struct statfs info;
    if (fstatfs(host->file.fd, &info) == 0 && info.f_type == TMPFS_MAGIC)
        ebb_log("warning: %s is a tmpfs, so swapping there saves no memory; set EBBTIDE_SWAP_DIR "
                "to a directory on a disk",
                ebb_swap_directory());
    host->pagemap_fd = ebb_host_open_pagemap(host);
    host->identity = ebb_host_identify(host);
    return EBB_OK;
}

void ebb_host_close(ebb_host *host) {
    ebb_io_queue_stop(&host->io_queues[EBB_OUT]);
    ebb_io_queue_stop(&host->io_queues[EBB_IN]);
    if (host->backend.base)
        munmap(host->backend.base, host->backend.reserved_bytes);
    ebb_page_table_cache_close(&host->cache);
    free(host->pages.at);
    free(host->swap_space.at);
    free(host->read_only.at);
    free(host->protected_blocks.at);
    ebb_map_free(&host->protected_by_offset);
    int fds[] = {host->frames_fd, host->pagemap_fd, host->file.fd, host->originals.fd};
    for (size_t i = 0; i < EBB_LENGTH(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
}
