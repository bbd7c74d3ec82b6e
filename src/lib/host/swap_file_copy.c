#include "lib/host/swap_file_copy.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/process.h"
#include "lib/host/swap_space.h"
#include "lib/host/write_barrier.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PIECE_BYTES = 4 << 20, PIECE_PAGES = 256, ENTRIES = 512 };

_Atomic bool ebb_host_has_readers;

/* What an ebb_copy handle of this backend points to. */
typedef struct {
    ebb_io_request request; /* first, so that a pointer to it is one to the copy */
    ebb_host *host;
    ebb_direction direction;
    ebb_pages pages;
    int cause;         /* of its failure */
    char *frames_base; /* where all its frames are mapped, or NULL */
} host_copy;

static bool was_written(uint64_t entry) {
    bool present = entry >> 63, swapped = (entry >> 62) & 1, of_a_file = (entry >> 61) & 1;
    return (present || swapped) && !of_a_file;
}

static bool read_entries(int fd, const char *address, uint64_t *entries, size_t count) {
    size_t size = count * sizeof *entries;
    uintptr_t index = (uintptr_t)address / (uintptr_t)sysconf(_SC_PAGESIZE);
    return pread(fd, entries, size, (off_t)(index * sizeof *entries)) == (ssize_t)size;
}

/* Some sandboxes provide the file but fill it with zeros, so it is tested. */
int ebb_host_open_pagemap(const ebb_host *host) {
    size_t unit = (size_t)sysconf(_SC_PAGESIZE);
    int fd = ebb_move_off_stdio(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
    char *probe = MAP_FAILED;
    if (fd >= 0 && ftruncate(host->frames_fd, (off_t)(2 * unit)) == 0)
        probe = mmap(NULL, 2 * unit, PROT_READ | PROT_WRITE, MAP_PRIVATE, host->frames_fd, 0);
    uint64_t entries[2] = {0};
    if (probe != MAP_FAILED) {
        ((volatile char *)probe)[0] = ((volatile char *)probe)[unit];
        read_entries(fd, probe, entries, 2);
        munmap(probe, 2 * unit);
    }
    if (fd >= 0 && !(was_written(entries[0]) && !was_written(entries[1]))) {
        close(fd);
        return -1;
    }
    return fd;
}

/* One request to the disk, however scattered the frames are. 0 or an errno. */
static int transfer_piece(const host_copy *c, ebb_pages piece) {
    uint64_t page_bytes = c->host->backend.page_bytes;
    struct iovec runs[PIECE_PAGES];
    size_t count = 0;
    int cause = 0;
    for (uint32_t i = 0, length; i < piece.count && !cause; i += length) {
        length = ebb_host_run_length(piece, i);
        uint64_t at = piece.frames[i] * page_bytes;
        char *memory = c->frames_base
                           ? c->frames_base + at
                           : mmap(NULL, length * page_bytes, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_POPULATE, c->host->frames_fd, (off_t)at);
        if (memory == MAP_FAILED)
            cause = errno;
        else
            runs[count++] = (struct iovec){memory, length * page_bytes};
    }
    if (!cause)
        cause = ebb_swap_file_copy_buffers(&c->host->file, c->direction, runs, count,
                                           piece.first * page_bytes);
    while (!c->frames_base && count-- > 0)
        munmap(runs[count].iov_base, runs[count].iov_len);
    return cause;
}

static void transfer(ebb_io_request *request) {
    host_copy *c = (host_copy *)request;
    uint64_t page_bytes = c->host->backend.page_bytes;
    uint32_t most = (uint32_t)EBB_MIN(ebb_divide_up(PIECE_BYTES, page_bytes), PIECE_PAGES);
    for (uint32_t i = 0; i < c->pages.count && !c->cause; i += most)
        c->cause =
            transfer_piece(c, (ebb_pages){c->pages.first + i, EBB_MIN(c->pages.count - i, most),
                                          c->pages.frames + i});
}

/* Copies some of the window's bytes to the frames, or to the file. 0 or an errno. */
static int write_back(const host_copy *c, bool to_frames, uint64_t from, uint64_t to) {
    const ebb_host *host = c->host;
    uint64_t page_bytes = host->backend.page_bytes, begin = c->pages.first * page_bytes;
    char *window = ebb_host_address(host, begin);
    if (!to_frames)
        return ebb_swap_file_copy(&host->file, EBB_OUT, window + from, begin + from, to - from);
    for (uint64_t end; from < to; from = end) {
        end = EBB_MIN(to, (from / page_bytes + 1) * page_bytes);
        uint64_t at = c->pages.frames[from / page_bytes] * page_bytes + from % page_bytes;
        ssize_t written = pwrite(host->frames_fd, window + from, end - from, (off_t)at);
        if (written != (ssize_t)(end - from))
            return written < 0 ? errno : ENOMEM;
    }
    return 0;
}

/* Writes back the pages that were written meanwhile, a run at a time. 0 or an errno. */
static int merge(const host_copy *c, bool to_frames) {
    uint64_t page_bytes = c->host->backend.page_bytes, unit = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t count = c->pages.count * page_bytes / unit, entries[ENTRIES], first = 0;
    const char *window = ebb_host_address(c->host, c->pages.first * page_bytes);
    for (uint64_t i = 0; i <= count; i++) {
        if (i < count && i % ENTRIES == 0 &&
            !read_entries(c->host->pagemap_fd, window + i * unit, entries,
                          EBB_MIN(count - i, ENTRIES)))
            return EIO;
        if (i < count && was_written(entries[i % ENTRIES]))
            continue;
        int cause = first < i ? write_back(c, to_frames, first * unit, i * unit) : 0;
        if (cause)
            return cause;
        first = i + 1;
    }
    return 0;
}

/* Neither place holds all of the block, so going on would compute with wrong bytes. */
static _Noreturn void abort_copy(int cause) {
    ebb_host_abort("finish moving a block", cause);
}

static ebb_pages side(const host_copy *c, bool frames) {
    return (ebb_pages){c->pages.first, c->pages.count, frames ? c->pages.frames : NULL};
}

/* Another process may have pinned the frames in order to read them. Punching a hole leaves it the
 * old memory, and gives the frames' next user new memory. */
static void replace_frame_memory(const host_copy *c) {
    uint64_t page_bytes = c->host->backend.page_bytes;
    for (uint32_t i = 0, length; i < c->pages.count; i += length) {
        length = ebb_host_run_length(c->pages, i);
        fallocate(c->host->frames_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)(c->pages.frames[i] * page_bytes), (off_t)(length * page_bytes));
    }
}

static bool finish(host_copy *c) {
    ebb_host *host = c->host;
    uint64_t page_bytes = host->backend.page_bytes;
    uint64_t begin = c->pages.first * page_bytes, size_bytes = c->pages.count * page_bytes;
    bool to_frames = c->direction == EBB_IN, tracked = host->pagemap_fd >= 0;
    ebb_host_check_files(host);
    if (!ebb_write_barrier_begin(ebb_host_address(host, begin), size_bytes))
        abort_copy(errno);
    if (!c->cause && tracked)
        c->cause = merge(c, to_frames);
    else if (!c->cause)
        transfer(&c->request);
    if (c->cause) { /* back to the source */
        to_frames = !to_frames;
        int cause = tracked ? merge(c, to_frames) : 0;
        if (cause)
            abort_copy(cause);
    }
    if (!ebb_host_map(host, side(c, to_frames), MAP_SHARED | (to_frames ? MAP_POPULATE : 0)))
        abort_copy(errno);
    ebb_write_barrier_end();
    if (!to_frames && ebb_host_has_readers)
        replace_frame_memory(c);
    if (to_frames) /* drop what was cached while it was swapped out */
        posix_fadvise(host->file.fd, (off_t)begin, (off_t)size_bytes, POSIX_FADV_DONTNEED);
    return !c->cause ||
           ebb_host_warn_once(host, c->direction == EBB_OUT ? "swap out" : "swap in", c->cause);
}

/* Returns whether the bytes can be transferred ahead of `finish`. */
static bool begin(host_copy *c) {
    if (c->direction == EBB_OUT)
        ebb_host_use_swap_space(c->host, c->pages.first, c->pages.count);
    c->cause = ebb_host_make_frames(c->host, c->pages) ? 0 : ENOMEM;
    if (c->cause || c->host->pagemap_fd < 0)
        return false;
    if (ebb_host_cache_for_copy(c->host, c->pages))
        c->frames_base = c->host->cache.base;
    if (!ebb_host_map(c->host, side(c, c->direction == EBB_OUT), MAP_PRIVATE))
        c->cause = errno ? errno : ENOMEM;
    return !c->cause;
}

static bool move_run(ebb_host *host, ebb_direction direction, ebb_pages pages) {
    host_copy copy = {.host = host, direction, pages};
    if (begin(&copy))
        transfer(&copy.request);
    return finish(&copy);
}

/* A hidden block's addresses are apart from its neighbours'. After a failure, the pages that have
 * moved go back, since the caller takes none to have. */
bool ebb_host_move(ebb_backend *backend, ebb_direction direction, ebb_pages pages) {
    ebb_host *host = (ebb_host *)backend;
    uint32_t length = ebb_host_contiguous_pages(host, pages.first, pages.count);
    ebb_pages run = {pages.first, length, pages.frames};
    ebb_pages rest = {pages.first + length, pages.count - length, pages.frames + length};
    if (!move_run(host, direction, run))
        return false;
    if (!rest.count || ebb_host_move(backend, direction, rest))
        return true;
    if (!move_run(host, direction == EBB_OUT ? EBB_IN : EBB_OUT, run))
        abort_copy(EIO);
    return false;
}

ebb_copy *ebb_host_start(ebb_backend *backend, ebb_direction direction, ebb_pages pages) {
    if (ebb_host_contiguous_pages((ebb_host *)backend, pages.first, pages.count) < pages.count)
        return NULL;
    host_copy *copy = EBB_NEW(host_copy, 1);
    *copy = (host_copy){.host = (ebb_host *)backend, direction, pages};
    if (ebb_host_make_frames(copy->host, pages))
        ebb_host_use_page_table_cache(copy->host);
    if (begin(copy)) {
        copy->request.work = transfer;
        ebb_io_queue_submit(&copy->host->io_queues[direction], &copy->request);
    }
    return (ebb_copy *)copy;
}

bool ebb_host_await(ebb_backend *backend, ebb_copy *handle) {
    host_copy *copy = (host_copy *)handle;
    if (copy->request.work)
        ebb_io_queue_wait(&((ebb_host *)backend)->io_queues[copy->direction], &copy->request);
    bool moved = finish(copy);
    free(copy);
    return moved;
}
