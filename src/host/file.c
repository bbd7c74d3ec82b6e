#include "host/file.h"

#include "base/memory.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

const char *ebb_swap_directory(void) {
    const char *directory = getenv("EBBTIDE_SWAP_DIR");
    return directory && *directory ? directory : "/var/tmp";
}

ebb_status ebb_swap_file_open(ebb_swap_file *file, ebb_error *err) {
    char *path = ebb_format("%s/ebbtide-swap-XXXXXX", ebb_swap_directory());
    file->fd = ebb_own_descriptor(mkostemp(path, O_CLOEXEC));
    ebb_status status = EBB_OK;
    if (file->fd < 0) {
        status = ebb_fail(err, EBB_IO,
                          "cannot make a swap file in %s: %s; EBBTIDE_SWAP_DIR names another place",
                          ebb_swap_directory(), strerror(errno));
    } else {
        unlink(path);
        file->direct = fcntl(file->fd, F_SETFL, O_DIRECT) == 0;
    }
    free(path);
    return status;
}

int ebb_swap_file_copy(const ebb_swap_file *file, ebb_way way, char *memory, uint64_t offset_bytes,
                       uint64_t size_bytes) {
    if (way == EBB_OUT && !ebb_file_may_reach(offset_bytes + size_bytes))
        return EFBIG;
    for (uint64_t done = 0; done < size_bytes;) {
        off_t at = (off_t)(offset_bytes + done);
        ssize_t count = way == EBB_OUT ? pwrite(file->fd, memory + done, size_bytes - done, at)
                                       : pread(file->fd, memory + done, size_bytes - done, at);
        if (count > 0)
            done += (uint64_t)count;
        else if (count == 0 || errno != EINTR)
            return count ? errno : EIO;
    }
    if (file->direct)
        return 0;
    unsigned flush =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    if (way == EBB_OUT &&
        sync_file_range(file->fd, (off_t)offset_bytes, (off_t)size_bytes, flush) != 0 &&
        (errno == EIO || errno == ENOSPC))
        return errno;
    posix_fadvise(file->fd, (off_t)offset_bytes, (off_t)size_bytes, POSIX_FADV_DONTNEED);
    return 0;
}
