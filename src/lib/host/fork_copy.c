/* Gives a forked child its own copy of the blocks: a file that is written before the fork and
 * mapped privately in the child. */
#include "lib/host/backend.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PIECE_BYTES = 4 << 20 };

void ebb_host_fork_copy_begin(ebb_host *host) {
    ebb_host_check_files(host);
    host->fork_file_bytes = 0;
    host->fork_error.message[0] = '\0';
    ebb_swap_file_open(&host->fork_file, &host->fork_error);
}

void ebb_host_fork_copy_add(ebb_backend *backend, ebb_page_range range, bool slow) {
    ebb_host *host = (ebb_host *)backend;
    uint64_t end = range.end * backend->page_bytes;
    if (host->fork_error.message[0])
        return;
    host->fork_file_bytes = EBB_MAX(host->fork_file_bytes, end);
    char *buffer = slow ? aligned_alloc((size_t)sysconf(_SC_PAGESIZE), PIECE_BYTES) : NULL;
    int cause = slow && !buffer ? ENOMEM : 0;
    for (uint64_t at = range.first * backend->page_bytes; at < end && !cause; at += PIECE_BYTES) {
        uint64_t size_bytes = EBB_MIN(end - at, PIECE_BYTES);
        if (slow)
            cause = ebb_swap_file_copy(&host->file, EBB_IN, buffer, at, size_bytes);
        if (!cause)
            cause = ebb_swap_file_copy(&host->fork_file, EBB_OUT,
                                       slow ? buffer : backend->base + at, at, size_bytes);
    }
    free(buffer);
    if (cause)
        ebb_error_set(&host->fork_error, "cannot write in %s: %s", ebb_swap_directory(),
                      strerror(cause));
}

void ebb_host_fork_copy_end(ebb_host *host, bool child) {
    char *base = host->backend.base;
    ebb_error *failure = &host->fork_error;
    int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    if (child) {
        /* Whatever else fails, the child must not reach the parent's frames. */
        if (mmap(base, host->backend.reserved_bytes, PROT_NONE, flags | MAP_ANONYMOUS, -1, 0) ==
            MAP_FAILED)
            abort();
        ebb_page_table_cache_close(&host->cache);
        if (!failure->message[0] && host->fork_file_bytes &&
            mmap(base, host->fork_file_bytes, PROT_READ | PROT_WRITE, flags, host->fork_file.fd,
                 0) == MAP_FAILED)
            ebb_error_set(failure, "%s", strerror(errno));
        if (failure->message[0])
            ebb_log("warning: a forked child has no copy of its parent's blocks, and will crash if "
                    "it uses one: %s",
                    failure->message);
        close(host->frames_fd);
        close(host->file.fd);
        if (host->pagemap_fd >= 0)
            close(host->pagemap_fd);
    }
    if (host->fork_file.fd >= 0)
        close(host->fork_file.fd);
}
