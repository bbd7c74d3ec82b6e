/* Wrappers that make writes, renames and other file operations fail. */
#include "faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static int refuse(int cause) {
    errno = cause;
    return -1;
}

static ssize_t append(int fd, const void *bytes, size_t size) {
    size_t room = size ? room_for(fd, size) : 0;
    return size && !room ? -1 : syscall(SYS_write, fd, bytes, room);
}

static ssize_t write_at(int fd, const void *bytes, size_t size, off_t offset) {
    size_t room = size ? room_for(fd, size) : 0;
    return size && !room ? -1 : syscall(SYS_pwrite64, fd, bytes, room, offset);
}

/* Writes no more than the first buffer, as the kernel may. */
static ssize_t write_buffers_at(int fd, const struct iovec *buffers, int count, off_t offset) {
    return count ? write_at(fd, buffers->iov_base, buffers->iov_len, offset) : 0;
}

static int reserve(int fd, off_t offset, off_t size) {
    if (room_for(fd, (size_t)size) < (size_t)size)
        return ENOSPC;
    return ((__typeof__(reserve) *)dlsym(RTLD_NEXT, "posix_fallocate"))(fd, offset, size);
}

static int resize(int fd, off_t size) {
    return room_for(fd, 1) ? (int)syscall(SYS_ftruncate, fd, size) : -1;
}

/* Skips the real sync, which makes the tests quicker. */
static int flush(int fd) {
    return room_for(fd, 1) ? 0 : -1;
}

static int open_path(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    bool nameless = (flags & O_TMPFILE) == O_TMPFILE, makes = nameless || (flags & O_CREAT);
    unsigned mode = makes ? va_arg(rest, unsigned) : 0;
    va_end(rest);
    if (nameless && lacks("nameless"))
        return refuse(EOPNOTSUPP);
    return makes && naming_fails(path) ? -1 : (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static int open_unique(char *pattern, int flags) {
    if (naming_fails(pattern))
        return -1;
    return ((__typeof__(open_unique) *)dlsym(RTLD_NEXT, "mkostemp"))(pattern, flags);
}

static int make_directory(const char *path, mode_t mode) {
    return naming_fails(path) ? -1 : (int)syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

static int link_at(int from, const char *old, int to, const char *path, int flags) {
    if (lacks("links"))
        return refuse(EPERM);
    return naming_fails(path) ? -1 : (int)syscall(SYS_linkat, from, old, to, path, flags);
}

static int link_path(const char *old, const char *path) {
    return link_at(AT_FDCWD, old, AT_FDCWD, path, 0);
}

static int move(const char *old, const char *path) {
    return naming_fails(path) ? -1 : (int)syscall(SYS_renameat2, AT_FDCWD, old, AT_FDCWD, path, 0);
}

static int remove_at(int directory, const char *name, int flags) {
    before_removal();
    return (int)syscall(SYS_unlinkat, directory, name, flags);
}

/* stdio's internal writes cannot be intercepted, so output streams are built on our wrappers. */
static ssize_t stream_write(void *fd, const char *bytes, size_t size) {
    size_t done = 0;
    for (ssize_t count; done < size && (count = append(*(int *)fd, bytes + done, size - done)) > 0;)
        done += (size_t)count;
    return (ssize_t)done;
}

static int stream_seek(void *fd, off64_t *offset, int whence) {
    *offset = lseek(*(int *)fd, *offset, whence);
    return *offset < 0 ? -1 : 0;
}

static int stream_close(void *fd) {
    return close(*(int *)fd);
}

static FILE *stream_on(int fd, const char *mode) {
    static int numbers[1024];
    if (*mode != 'w' || fd >= (int)(sizeof numbers / sizeof *numbers))
        return ((__typeof__(stream_on) *)dlsym(RTLD_NEXT, "fdopen"))(fd, mode);
    numbers[fd] = fd;
    FILE *file = fopencookie(
        &numbers[fd], "w", (cookie_io_functions_t){NULL, stream_write, stream_seek, stream_close});
    if (file)
        file->_fileno = fd;
    return file;
}

static FILE *stream_at(const char *path, const char *mode) {
    if (*mode != 'w')
        return ((__typeof__(stream_at) *)dlsym(RTLD_NEXT, "fopen"))(path, mode);
    int fd = open_path(
        path, O_WRONLY | O_CREAT | O_CLOEXEC | (strchr(mode, 'x') ? O_EXCL : O_TRUNC), 0666);
    return fd < 0 ? NULL : stream_on(fd, mode);
}

EXPORT(write, append);
EXPORT(pwrite, write_at);
EXPORT(pwrite64, write_at);
EXPORT(pwritev, write_buffers_at);
EXPORT(pwritev64, write_buffers_at);
EXPORT(posix_fallocate, reserve);
EXPORT(ftruncate, resize);
EXPORT(fsync, flush);
EXPORT(open, open_path);
EXPORT(open64, open_path);
EXPORT(mkostemp, open_unique);
EXPORT(mkdir, make_directory);
EXPORT(linkat, link_at);
EXPORT(link, link_path);
EXPORT(rename, move);
EXPORT(unlinkat, remove_at);
EXPORT(fdopen, stream_on);
EXPORT(fopen, stream_at);
