#include "tool/store/fd_vfs.h"

#include "base/numbers.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    sqlite3_file base;
    int fd, last_errno;
} fd_file;

static sqlite3_vfs fd_vfs, *default_vfs;

static int fail(fd_file *file, int code) {
    file->last_errno = errno;
    return code;
}

static int read_at(sqlite3_file *base, void *bytes, int size, sqlite3_int64 offset) {
    fd_file *file = (fd_file *)base;
    for (ssize_t done = 0, count; done < size; done += EBB_MAX(count, 0)) {
        count = pread(file->fd, (char *)bytes + done, (size_t)(size - done), offset + done);
        if (count < 0 && errno != EINTR)
            return fail(file, SQLITE_IOERR_READ);
        if (count == 0) {
            memset((char *)bytes + done, 0, (size_t)(size - done));
            return SQLITE_IOERR_SHORT_READ;
        }
    }
    return SQLITE_OK;
}

static int write_at(sqlite3_file *base, const void *bytes, int size, sqlite3_int64 offset) {
    fd_file *file = (fd_file *)base;
    for (ssize_t done = 0, count; done < size; done += EBB_MAX(count, 0)) {
        count = pwrite(file->fd, (const char *)bytes + done, (size_t)(size - done), offset + done);
        if (count < 0 && errno != EINTR)
            return fail(file, SQLITE_IOERR_WRITE);
    }
    return SQLITE_OK;
}

static int truncate_at(sqlite3_file *base, sqlite3_int64 size) {
    fd_file *file = (fd_file *)base;
    return ftruncate(file->fd, size) == 0 ? SQLITE_OK : fail(file, SQLITE_IOERR_TRUNCATE);
}

static int get_size(sqlite3_file *base, sqlite3_int64 *size) {
    fd_file *file = (fd_file *)base;
    struct stat info;
    if (fstat(file->fd, &info) != 0)
        return fail(file, SQLITE_IOERR_FSTAT);
    *size = info.st_size;
    return SQLITE_OK;
}

static int file_control(sqlite3_file *base, int request, void *answer) {
    if (request != SQLITE_FCNTL_LAST_ERRNO)
        return SQLITE_NOTFOUND;
    *(int *)answer = ((fd_file *)base)->last_errno;
    return SQLITE_OK;
}

static int return_zero(sqlite3_file *base) {
    (void)base;
    return 0;
}

static int ignore_request(sqlite3_file *base, int how) {
    (void)how;
    return return_zero(base);
}

static int is_reserved(sqlite3_file *base, int *reserved) {
    *reserved = 0;
    return return_zero(base);
}

/* The main database's name is the descriptor's number. Temporary files go to the default VFS. */
static int open_fd(sqlite3_vfs *vfs, const char *name, sqlite3_file *base, int flags,
                   int *granted) {
    static const sqlite3_io_methods methods = {.iVersion = 1,
                                               .xClose = return_zero,
                                               .xRead = read_at,
                                               .xWrite = write_at,
                                               .xTruncate = truncate_at,
                                               .xSync = ignore_request,
                                               .xFileSize = get_size,
                                               .xLock = ignore_request,
                                               .xUnlock = ignore_request,
                                               .xCheckReservedLock = is_reserved,
                                               .xFileControl = file_control,
                                               .xSectorSize = return_zero,
                                               .xDeviceCharacteristics = return_zero};
    (void)vfs;
    base->pMethods = NULL;
    if (!(flags & SQLITE_OPEN_MAIN_DB))
        return name ? SQLITE_CANTOPEN : default_vfs->xOpen(default_vfs, NULL, base, flags, granted);
    *(fd_file *)base = (fd_file){{&methods}, .fd = (int)strtol(name, NULL, 10)};
    if (granted)
        *granted = flags;
    return SQLITE_OK;
}

static int copy_name(sqlite3_vfs *vfs, const char *name, int size, char *full_name) {
    (void)vfs;
    snprintf(full_name, (size_t)size, "%s", name);
    return SQLITE_OK;
}

static int report_absent(sqlite3_vfs *vfs, const char *name, int flags, int *exists) {
    (void)vfs, (void)name, (void)flags;
    *exists = 0;
    return SQLITE_OK;
}

static int ignore_delete(sqlite3_vfs *vfs, const char *name, int sync) {
    (void)vfs, (void)name, (void)sync;
    return SQLITE_OK;
}

static void register_vfs(void) {
    default_vfs = sqlite3_vfs_find("unix-none");
    fd_vfs = *default_vfs;
    fd_vfs.zName = "ebbtide-descriptor";
    fd_vfs.szOsFile = EBB_MAX(fd_vfs.szOsFile, (int)sizeof(fd_file));
    fd_vfs.xOpen = open_fd;
    fd_vfs.xFullPathname = copy_name;
    fd_vfs.xAccess = report_absent;
    fd_vfs.xDelete = ignore_delete;
    sqlite3_vfs_register(&fd_vfs, 0);
}

int ebb_sqlite_open_fd(int fd, sqlite3 **handle) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int code = sqlite3_initialize();
    if (code != SQLITE_OK)
        return code;
    pthread_once(&once, register_vfs);
    char name[16];
    snprintf(name, sizeof name, "%d", fd);
    return sqlite3_open_v2(name, handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, fd_vfs.zName);
}
