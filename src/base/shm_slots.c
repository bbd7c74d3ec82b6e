#include "base/shm_slots.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The first page counts the slots. */
static uint64_t offset_of(size_t index, size_t slot_bytes) {
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    return page_bytes + index * ebb_round_up(slot_bytes, page_bytes);
}

int ebb_shm_slots_create(void) {
    int file = memfd_create("ebbtide-board", 0);
    if (file >= 0)
        fchmod(file, 0600);
    return file;
}

static char *address_of(long pid, long fd, const struct stat *info) {
    return ebb_format("%ld:%ld:%ju:%ju", pid, fd, (uintmax_t)info->st_dev, (uintmax_t)info->st_ino);
}

char *ebb_shm_slots_address(int file) {
    struct stat info = {0};
    fstat(file, &info);
    return address_of(getpid(), file, &info);
}

static bool matches_address(const char *address, long pid, long fd, const struct stat *info) {
    char *found = address_of(pid, fd, info);
    bool same = strcmp(found, address) == 0;
    free(found);
    return same;
}

/* A launcher may have closed the inherited descriptor, and a container may hide the parent. The pid
 * or the descriptor may have been reused, so the inode is checked before the file is opened. */
static int open_file(const char *address) {
    char *rest, path[64];
    long pid = strtol(address, &rest, 10), fd = *rest ? strtol(rest + 1, NULL, 10) : -1;
    struct stat info;
    if (fstat((int)fd, &info) == 0 && matches_address(address, pid, fd, &info))
        return fcntl((int)fd, F_DUPFD_CLOEXEC, 0);
    snprintf(path, sizeof path, "/proc/%ld/fd/%ld", pid, fd);
    int path_fd = open(path, O_PATH | O_CLOEXEC), file = -1;
    if (path_fd < 0)
        return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", path_fd);
    if (fstat(path_fd, &info) == 0 && matches_address(address, pid, fd, &info))
        file = open(path, O_RDWR | O_CLOEXEC);
    close(path_fd);
    return file;
}

static void *map(int file, uint64_t offset_bytes, size_t size_bytes) {
    if (!ebb_file_size_allowed(offset_bytes + size_bytes) ||
        posix_fallocate(file, (off_t)offset_bytes, (off_t)size_bytes) != 0)
        return NULL;
    void *mapped =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset_bytes);
    return mapped == MAP_FAILED ? NULL : mapped;
}

void *ebb_shm_slots_claim(const char *address, size_t slot_bytes) {
    int file = ebb_move_off_stdio(open_file(address));
    if (file < 0)
        return NULL;
    atomic_uint *count = map(file, 0, sizeof *count);
    void *slot = NULL;
    if (count) {
        slot = map(file, offset_of(atomic_fetch_add(count, 1), slot_bytes), slot_bytes);
        munmap((void *)count, sizeof *count);
    }
    close(file);
    return slot;
}

bool ebb_shm_slots_read(int file, size_t index, void *slot, size_t slot_bytes) {
    return pread(file, slot, slot_bytes, (off_t)offset_of(index, slot_bytes)) ==
           (ssize_t)slot_bytes;
}
