#include "lib/host/mapping.h"

#include "base/numbers.h"
#include "base/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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
