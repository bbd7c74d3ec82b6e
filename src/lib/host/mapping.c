#include "lib/host/mapping.h"

#include "base/numbers.h"
#include "base/process.h"
#include "lib/host/failure_text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

bool ebb_host_warn_once(ebb_host *host, const char *what, int cause) {
    if (!host->warned)
        ebb_log("warning: cannot %s: %s", what, ebb_host_failure_text(cause).message);
    host->warned = true;
    errno = cause;
    return false;
}

void ebb_host_abort(const char *what, int cause) {
    ebb_log("cannot %s: %s; aborting to avoid computing with wrong data", what,
            ebb_host_failure_text(cause).message);
    abort();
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
    ebb_log("the program has closed the files that hold its blocks; aborting to avoid computing "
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

static ebb_page_mapping *entries_of(ebb_host *host, uint32_t first, uint32_t count) {
    while (host->pages.count < (size_t)first + count)
        EBB_PUSH(host->pages, {.frame = EBB_NONE});
    return &host->pages.at[first];
}

static char *address_of_page(const ebb_host *host, uint32_t page) {
    return ebb_host_address(host, page * host->backend.page_bytes);
}

uint32_t ebb_host_contiguous_pages(const ebb_host *host, uint32_t first, uint32_t count) {
    uintptr_t address = (uintptr_t)address_of_page(host, first);
    uint32_t length = 1;
    while (length < count && (uintptr_t)address_of_page(host, first + length) ==
                                 address + length * host->backend.page_bytes)
        length++;
    return length;
}

static bool is_read_only(const ebb_host *host, uint64_t offset_bytes) {
    uint64_t index = offset_bytes / host->system_page_bytes;
    return index < host->read_only.count && host->read_only.at[index];
}

/* How many of these bytes, from the first on, have the same protection. */
static uint64_t same_protection_bytes(const ebb_host *host, uint64_t offset_bytes,
                                      uint64_t size_bytes) {
    uint64_t unit = host->system_page_bytes, first = offset_bytes / unit;
    if (first >= host->read_only.count)
        return size_bytes;
    const bool *flags = &host->read_only.at[first];
    size_t known = EBB_MIN(size_bytes / unit, host->read_only.count - first);
    const bool *other = memchr(flags, !*flags, known);
    return other ? (uint64_t)(other - flags) * unit : *flags ? known * unit : size_bytes;
}

/* Maps pages with consecutive addresses onto consecutive bytes of a file. */
static bool map_run(ebb_host *host, uint32_t first, uint32_t count, int flags, int fd,
                    uint64_t file_offset_bytes) {
    uint64_t begin = first * host->backend.page_bytes, end = count * host->backend.page_bytes;
    char *address = address_of_page(host, first);
    for (uint64_t done = 0, size_bytes; done < end; done += size_bytes) {
        size_bytes = same_protection_bytes(host, begin + done, end - done);
        if (mmap(address + done, size_bytes,
                 is_read_only(host, begin + done) ? PROT_READ : PROT_READ | PROT_WRITE,
                 flags | MAP_FIXED | MAP_NORESERVE, fd,
                 (off_t)(file_offset_bytes + done)) == MAP_FAILED)
            return ebb_host_warn_once(host, "map memory", errno);
    }
    /* Read-ahead would cache a neighbour's bytes while direct I/O is writing them. */
    if (fd == host->file.fd)
        madvise(address, end, MADV_RANDOM);
    return true;
}

/* As many of these pages, which lie on consecutive frames, as have one protection. That is none if
 * the first is protected in part. */
static ebb_frame_mapping one_mapping(const ebb_host *host, uint32_t first, uint32_t count,
                                     uint32_t frame) {
    uint64_t page_bytes = host->backend.page_bytes, begin = first * page_bytes;
    uint64_t size_bytes = same_protection_bytes(host, begin, count * page_bytes);
    return (ebb_frame_mapping){address_of_page(host, first), frame,
                               (uint32_t)(size_bytes / page_bytes), is_read_only(host, begin)};
}

/* Maps at least one of these pages onto consecutive frames. Returns how many, or 0. */
static uint32_t map_frames(ebb_host *host, uint32_t first, uint32_t count, uint32_t frame,
                           int flags) {
    bool cached = ebb_page_table_cache_has(&host->cache, frame);
    uint32_t length = 1;
    while (length < count && ebb_page_table_cache_has(&host->cache, frame + length) == cached)
        length++;
    if (cached && flags & MAP_SHARED) {
        ebb_frame_mapping mapping = one_mapping(host, first, length, frame);
        if (mapping.count && ebb_page_table_cache_take(&host->cache, mapping))
            return mapping.count;
        if (!mapping.count) { /* it is mapped in parts, over this */
            mapping = (ebb_frame_mapping){mapping.address, frame, length = 1, .read_only = true};
            ebb_page_table_cache_take(&host->cache, mapping);
        }
    }
    return map_run(host, first, length, flags, host->frames_fd, frame * host->backend.page_bytes)
               ? length
               : 0;
}

bool ebb_host_map(ebb_host *host, ebb_pages pages, int flags) {
    ebb_page_mapping *entries = entries_of(host, pages.first, pages.count);
    for (uint32_t i = 0, length; i < pages.count; i += length) {
        uint32_t first = pages.first + i;
        length = ebb_host_contiguous_pages(
            host, first, pages.frames ? ebb_host_run_length(pages, i) : pages.count - i);
        if (pages.frames)
            length = map_frames(host, first, length, pages.frames[i], flags);
        else if (!map_run(host, first, length, flags, host->file.fd,
                          first * host->backend.page_bytes))
            length = 0;
        if (!length)
            return false;
        for (uint32_t k = i; k < i + length; k++) {
            entries[k].frame = pages.frames && flags & MAP_SHARED ? pages.frames[k] : EBB_NONE;
            entries[k].on_file = !pages.frames && flags & MAP_SHARED;
        }
    }
    return true;
}

/* How many pages, from the first on, are on consecutive frames, on the file, or neither. */
static uint32_t run_of(const ebb_page_mapping *entries, uint32_t count) {
    uint32_t length = 1, frame = entries->frame;
    while (length < count && entries[length].on_file == entries->on_file &&
           entries[length].frame == (frame == EBB_NONE ? EBB_NONE : frame + length))
        length++;
    return length;
}

/* The pages have consecutive addresses. */
static void cache_entries(ebb_host *host, uint32_t first, uint32_t count) {
    const ebb_page_mapping *entries = entries_of(host, first, count);
    for (uint32_t i = 0, length; host->cache.on && i < count; i += length) {
        length = run_of(&entries[i], count - i);
        if (entries[i].frame == EBB_NONE)
            continue;
        ebb_frame_mapping mapping = one_mapping(host, first + i, length, entries[i].frame);
        if (mapping.count)
            ebb_page_table_cache_put(&host->cache, mapping);
        length = EBB_MAX(mapping.count, 1);
    }
}

bool ebb_host_cache_for_copy(ebb_host *host, ebb_pages pages) {
    bool cached = true;
    cache_entries(host, pages.first, pages.count);
    for (uint32_t i = 0, length; cached && i < pages.count; i += length)
        cached = ebb_page_table_cache_map(&host->cache, pages.frames[i],
                                          length = ebb_host_run_length(pages, i));
    return cached;
}

void ebb_host_unmap(ebb_host *host, uint32_t first, uint32_t count) {
    ebb_page_mapping *entries = entries_of(host, first, count);
    for (uint32_t i = 0, length; i < count; i += length) {
        length = ebb_host_contiguous_pages(host, first + i, count - i);
        cache_entries(host, first + i, length);
        if (mmap(address_of_page(host, first + i), length * host->backend.page_bytes, PROT_NONE,
                 EBB_RESERVE_FLAGS | MAP_FIXED, -1, 0) == MAP_FAILED)
            ebb_host_warn_once(host, "unmap memory", errno);
    }
    for (uint32_t i = 0; i < count; i++)
        entries[i] = (ebb_page_mapping){entries[i].relocated_to, .frame = EBB_NONE};
}

void ebb_host_relocate(ebb_host *host, ebb_pages pages) {
    uint64_t page_bytes = host->backend.page_bytes;
    char *to = mmap(NULL, pages.count * page_bytes, PROT_NONE, EBB_RESERVE_FLAGS, -1, 0);
    if (to == MAP_FAILED)
        ebb_host_abort("drop a block", errno);
    ebb_page_mapping *entries = entries_of(host, pages.first, pages.count);
    for (uint32_t i = 0; i < pages.count; i++)
        entries[i].relocated_to = to + i * page_bytes;
}

/* Maps a run of pages that have just ended their relocation. Returns its length. */
static uint32_t move_back(ebb_host *host, char *from, uint32_t first, uint32_t count) {
    const ebb_page_mapping *entries = entries_of(host, first, count);
    uint32_t length = run_of(entries, count), frame = entries->frame;
    bool mapped = true;
    if (frame != EBB_NONE) {
        ebb_frame_mapping to = one_mapping(host, first, length, frame);
        mapped = (to.count == length && ebb_page_table_cache_move(&host->cache, from, to)) ||
                 map_run(host, first, length, MAP_SHARED | MAP_POPULATE, host->frames_fd,
                         frame * host->backend.page_bytes);
    } else if (entries->on_file) {
        mapped = map_run(host, first, length, MAP_SHARED, host->file.fd,
                         first * host->backend.page_bytes);
    }
    if (!mapped)
        ebb_host_abort("map a rebuilt block", errno);
    return length;
}

void ebb_host_end_relocation(ebb_host *host, ebb_pages pages) {
    uint64_t page_bytes = host->backend.page_bytes;
    ebb_page_mapping *entries = entries_of(host, pages.first, pages.count);
    char *from = entries->relocated_to;
    for (uint32_t i = 0; i < pages.count; i++)
        entries[i].relocated_to = NULL;
    for (uint32_t i = 0; i < pages.count;)
        i += move_back(host, from + i * page_bytes, pages.first + i, pages.count - i);
    munmap(from, pages.count * page_bytes);
}

/* Under a limit on addresses, the program needs them more. */
void ebb_host_use_page_table_cache(ebb_host *host) {
    struct rlimit limit;
    if (!host->tried_cache && getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY)
        ebb_page_table_cache_open(&host->cache, host->frames_fd, host->backend.page_bytes,
                                  host->backend.reserved_bytes);
    host->tried_cache = true;
}
