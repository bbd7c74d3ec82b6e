#include "lib/host/backend.h"

#include "base/process.h"
#include "ebbtide/ebbtide.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define RESERVE_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

bool ebb_host_warn_once(ebb_host *host, const char *what, int cause) {
    if (!host->warned)
        ebb_log("warning: cannot %s: %s (the swap directory is %s)", what, strerror(cause),
                ebb_swap_directory());
    host->warned = true;
    return false;
}

uint64_t ebb_host_identify(const ebb_host *host) {
    struct stat frames, file;
    if (fstat(host->frames_fd, &frames) != 0 || fstat(host->file.fd, &file) != 0)
        return 0;
    return ebb_rolling_hash(
        ebb_rolling_hash(ebb_rolling_hash(frames.st_dev, frames.st_ino), file.st_dev), file.st_ino);
}

void ebb_host_check_files(const ebb_host *host) {
    if (ebb_host_identify(host) == host->identity)
        return;
    ebb_log("the program has closed the files that hold its blocks; stopping, rather than go on "
            "with wrong data");
    abort();
}

uint32_t ebb_host_run_length(ebb_pages pages, uint32_t index) {
    uint32_t length = 1;
    while (index + length < pages.count &&
           pages.frames[index + length] == pages.frames[index] + length)
        length++;
    return length;
}

bool ebb_host_make_frames(ebb_host *host, ebb_pages pages) {
    uint64_t needed_bytes = 0;
    ebb_host_check_files(host);
    for (uint32_t i = 0; i < pages.count; i++)
        needed_bytes =
            EBB_MAX(needed_bytes, (pages.frames[i] + UINT64_C(1)) * host->backend.page_bytes);
    if (needed_bytes <= host->frames_bytes)
        return true;
    if (!ebb_file_size_allowed(needed_bytes))
        return ebb_host_warn_once(host, "get more memory", EFBIG);
    if (ftruncate(host->frames_fd, (off_t)needed_bytes) != 0)
        return ebb_host_warn_once(host, "get more memory", errno);
    host->frames_bytes = needed_bytes;
    return true;
}

bool ebb_host_map(ebb_host *host, ebb_pages pages, int flags) {
    uint64_t page_bytes = host->backend.page_bytes;
    for (uint32_t i = 0, length; i < pages.count; i += length) {
        char *address = host->backend.base + (pages.first + i) * page_bytes;
        length = pages.frames ? ebb_host_run_length(pages, i) : pages.count;
        if (mmap(address, length * page_bytes, PROT_READ | PROT_WRITE,
                 flags | MAP_FIXED | MAP_NORESERVE, pages.frames ? host->frames_fd : host->file.fd,
                 (off_t)((pages.frames ? pages.frames[i] : pages.first) * page_bytes)) ==
            MAP_FAILED)
            return ebb_host_warn_once(host, "map memory", errno);
        /* Read-ahead would cache a neighbour's bytes while direct I/O is writing them. */
        if (!pages.frames)
            madvise(address, length * page_bytes, MADV_RANDOM);
    }
    return true;
}

static bool map(ebb_backend *backend, ebb_pages pages) {
    ebb_host *host = (ebb_host *)backend;
    return ebb_host_make_frames(host, pages) &&
           ebb_host_map(host, pages, MAP_SHARED | MAP_POPULATE);
}

/* Disk space is allocated first: a mapped write to a full disk would kill the program. */
bool ebb_host_map_slow(ebb_backend *backend, uint32_t first, uint32_t count) {
    ebb_host *host = (ebb_host *)backend;
    ebb_host_check_files(host);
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
    if (mmap(backend->base + first * backend->page_bytes, count * backend->page_bytes, PROT_NONE,
             RESERVE_FLAGS | MAP_FIXED, -1, 0) == MAP_FAILED)
        ebb_host_warn_once((ebb_host *)backend, "unmap memory", errno);
}

/* Reserves 1 TiB of addresses, or less if RLIMIT_AS requires. */
static ebb_status reserve(ebb_backend *backend, ebb_error *err) {
    struct rlimit limit;
    backend->reserved_bytes = UINT64_C(1) << 40;
    while (getrlimit(RLIMIT_AS, &limit) == 0 && backend->reserved_bytes > limit.rlim_cur / 2)
        backend->reserved_bytes /= 2;
    for (; backend->reserved_bytes >= 64 * backend->page_bytes; backend->reserved_bytes /= 2) {
        void *base = mmap(NULL, backend->reserved_bytes, PROT_NONE, RESERVE_FLAGS, -1, 0);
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
                    .move = ebb_host_move,
                    .start = ebb_host_start,
                    .await = ebb_host_await},
        .frames_fd = ebb_move_off_stdio(memfd_create("ebbtide", MFD_CLOEXEC)),
        .pagemap_fd = -1,
        .file.fd = -1,
    };
    ebb_status status = EBB_OK;
    if (host->frames_fd < 0)
        status = ebb_fail(err, EBB_IO, "cannot make a memfd: %s", strerror(errno));
    else if (page_bytes % (uint64_t)sysconf(_SC_PAGESIZE))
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
        ebb_log("warning: %s is itself in memory, so swapping there saves none; set "
                "EBBTIDE_SWAP_DIR to a directory on a disk",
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
    int fds[] = {host->frames_fd, host->pagemap_fd, host->file.fd};
    for (size_t i = 0; i < EBB_LENGTH(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
}
