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
    int fd, cause;
} open_file;

static sqlite3_vfs ours, *usual;

static int fail(open_file *file, int code) {
    file->cause = errno;
    return code;
}

static int read_at(sqlite3_file *base, void *bytes, int size, sqlite3_int64 offset) {
    open_file *file = (open_file *)base;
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
    open_file *file = (open_file *)base;
    for (ssize_t done = 0, count; done < size; done += EBB_MAX(count, 0)) {
        count = pwrite(file->fd, (const char *)bytes + done, (size_t)(size - done), offset + done);
        if (count < 0 && errno != EINTR)
            return fail(file, SQLITE_IOERR_WRITE);
    }
    return SQLITE_OK;
}

static int truncate_at(sqlite3_file *base, sqlite3_int64 size) {
    open_file *file = (open_file *)base;
    return ftruncate(file->fd, size) == 0 ? SQLITE_OK : fail(file, SQLITE_IOERR_TRUNCATE);
}

static int get_size(sqlite3_file *base, sqlite3_int64 *size) {
    open_file *file = (open_file *)base;
    struct stat info;
    if (fstat(file->fd, &info) != 0)
        return fail(file, SQLITE_IOERR_FSTAT);
    *size = info.st_size;
    return SQLITE_OK;
}

static int control(sqlite3_file *base, int request, void *answer) {
    if (request != SQLITE_FCNTL_LAST_ERRNO)
        return SQLITE_NOTFOUND;
    *(int *)answer = ((open_file *)base)->cause;
    return SQLITE_OK;
}

static int nothing(sqlite3_file *base) {
    (void)base;
    return 0;
}

static int ignore(sqlite3_file *base, int how) {
    (void)how;
    return nothing(base);
}

static int is_reserved(sqlite3_file *base, int *reserved) {
    *reserved = 0;
    return nothing(base);
}

/* The name is the descriptor's number. Temporary files are SQLite's own affair. */
static int open_named(sqlite3_vfs *vfs, const char *name, sqlite3_file *base, int flags,
                      int *granted) {
    static const sqlite3_io_methods methods = {.iVersion = 1,
                                               .xClose = nothing,
                                               .xRead = read_at,
                                               .xWrite = write_at,
                                               .xTruncate = truncate_at,
                                               .xSync = ignore,
                                               .xFileSize = get_size,
                                               .xLock = ignore,
                                               .xUnlock = ignore,
                                               .xCheckReservedLock = is_reserved,
                                               .xFileControl = control,
                                               .xSectorSize = nothing,
                                               .xDeviceCharacteristics = nothing};
    (void)vfs;
    base->pMethods = NULL;
    if (!(flags & SQLITE_OPEN_MAIN_DB))
        return name ? SQLITE_CANTOPEN : usual->xOpen(usual, NULL, base, flags, granted);
    *(open_file *)base = (open_file){{&methods}, .fd = (int)strtol(name, NULL, 10)};
    if (granted)
        *granted = flags;
    return SQLITE_OK;
}

static int keep_name(sqlite3_vfs *vfs, const char *name, int size, char *whole) {
    (void)vfs;
    snprintf(whole, (size_t)size, "%s", name);
    return SQLITE_OK;
}

static int is_there(sqlite3_vfs *vfs, const char *name, int flags, int *there) {
    (void)vfs, (void)name, (void)flags;
    *there = 0;
    return SQLITE_OK;
}

static int remove_nothing(sqlite3_vfs *vfs, const char *name, int sync) {
    (void)vfs, (void)name, (void)sync;
    return SQLITE_OK;
}

static void enrol(void) {
    usual = sqlite3_vfs_find("unix-none");
    ours = *usual;
    ours.zName = "ebbtide-descriptor";
    ours.szOsFile = EBB_MAX(ours.szOsFile, (int)sizeof(open_file));
    ours.xOpen = open_named;
    ours.xFullPathname = keep_name;
    ours.xAccess = is_there;
    ours.xDelete = remove_nothing;
    sqlite3_vfs_register(&ours, 0);
}

int ebb_sqlite_open_fd(int fd, sqlite3 **handle) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int code = sqlite3_initialize();
    if (code != SQLITE_OK)
        return code;
    pthread_once(&once, enrol);
    char name[16];
    snprintf(name, sizeof name, "%d", fd);
    return sqlite3_open_v2(name, handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, ours.zName);
}
