#include "base/swap_file.h"

#include "base/alloc.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const char *ebb_swap_directory(void) {
    const char *directory = getenv("EBBTIDE_SWAP_DIR");
    return directory && *directory ? directory : "/var/tmp";
}

/* Without O_TMPFILE support, the file briefly has a name. */
static int open_unnamed(const char *directory) {
    int fd = open(directory, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0)
        return fd;
    char *path = ebb_format("%s/ebbtide-swap-XXXXXX", directory);
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    free(path);
    return fd;
}

ebb_status ebb_swap_file_open(ebb_swap_file *file, ebb_error *err) {
    file->fd = ebb_move_off_stdio(open_unnamed(ebb_swap_directory()));
    if (file->fd < 0)
        return ebb_fail(err, EBB_IO,
                        "cannot create a swap file in %s: %s; set EBBTIDE_SWAP_DIR to a writable "
                        "directory on a disk",
                        ebb_swap_directory(), strerror(errno));
    file->direct = fcntl(file->fd, F_SETFL, O_DIRECT) == 0;
    return EBB_OK;
}

/* A call that stops short is continued within its buffer. 0 or an errno. */
static int transfer(int fd, ebb_direction way, const struct iovec *buffers, size_t count,
                    uint64_t offset_bytes) {
    for (size_t done = 0; count;) { /* bytes of the first buffer */
        struct iovec rest = {(char *)buffers->iov_base + done, buffers->iov_len - done};
        ssize_t bytes = (way == EBB_OUT ? pwritev : preadv)(
            fd, done ? &rest : buffers, done ? 1 : (int)count, (off_t)offset_bytes);
        if (bytes < 0 && errno == EINTR)
            continue;
        if (bytes <= 0)
            return bytes ? errno : EIO;
        offset_bytes += (uint64_t)bytes;
        for (done += (size_t)bytes; count && done >= buffers->iov_len; count--)
            done -= buffers++->iov_len;
    }
    return 0;
}

int ebb_swap_file_copy(const ebb_swap_file *file, ebb_direction way, char *memory,
                       uint64_t offset_bytes, uint64_t size_bytes) {
    return size_bytes ? ebb_swap_file_copy_buffers(file, way, &(struct iovec){memory, size_bytes},
                                                   1, offset_bytes)
                      : 0;
}

int ebb_swap_file_copy_buffers(const ebb_swap_file *file, ebb_direction way,
                               const struct iovec *buffers, size_t count, uint64_t offset_bytes) {
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < count; i++)
        size_bytes += buffers[i].iov_len;
    if (way == EBB_OUT && !ebb_file_size_allowed(offset_bytes + size_bytes))
        return EFBIG;
    int cause = transfer(file->fd, way, buffers, count, offset_bytes);
    if (cause || file->direct)
        return cause;
    unsigned flush =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    if (way == EBB_OUT &&
        sync_file_range(file->fd, (off_t)offset_bytes, (off_t)size_bytes, flush) != 0 &&
        (errno == EIO || errno == ENOSPC))
        return errno;
    posix_fadvise(file->fd, (off_t)offset_bytes, (off_t)size_bytes, POSIX_FADV_DONTNEED);
    return 0;
}

int ebb_swap_file_clear(const ebb_swap_file *file, uint64_t offset_bytes, uint64_t size_bytes) {
    if (ebb_file_size_allowed(offset_bytes + size_bytes) &&
        fallocate(file->fd, FALLOC_FL_ZERO_RANGE, (off_t)offset_bytes, (off_t)size_bytes) == 0)
        return 0;
    char *zeros = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED)
        return errno;
    int cause = ebb_swap_file_copy(file, EBB_OUT, zeros, offset_bytes, size_bytes);
    munmap(zeros, size_bytes);
    return cause;
}
