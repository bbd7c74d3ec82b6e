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
    int board = memfd_create("ebbtide-board", 0);
    if (board >= 0)
        fchmod(board, 0600);
    return board;
}

static char *address_of(long pid, long fd, const struct stat *info) {
    return ebb_format("%ld:%ld:%ju:%ju", pid, fd, (uintmax_t)info->st_dev, (uintmax_t)info->st_ino);
}

char *ebb_shm_slots_address(int board) {
    struct stat info = {0};
    fstat(board, &info);
    return address_of(getpid(), board, &info);
}

static bool is_at(const char *address, long pid, long fd, const struct stat *info) {
    char *found = address_of(pid, fd, info);
    bool same = strcmp(found, address) == 0;
    free(found);
    return same;
}

/* A launcher may have closed the inherited descriptor, and a container may hide its maker. Either
 * number may be another's by now, so the file is known by its inode before it is opened. */
static int find(const char *address) {
    char *rest, path[64];
    long pid = strtol(address, &rest, 10), fd = *rest ? strtol(rest + 1, NULL, 10) : -1;
    struct stat info;
    if (fstat((int)fd, &info) == 0 && is_at(address, pid, fd, &info))
        return fcntl((int)fd, F_DUPFD_CLOEXEC, 0);
    snprintf(path, sizeof path, "/proc/%ld/fd/%ld", pid, fd);
    int held = open(path, O_PATH | O_CLOEXEC), board = -1;
    if (held < 0)
        return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", held);
    if (fstat(held, &info) == 0 && is_at(address, pid, fd, &info))
        board = open(path, O_RDWR | O_CLOEXEC);
    close(held);
    return board;
}

static void *map(int board, uint64_t offset_bytes, size_t size_bytes) {
    if (!ebb_file_size_allowed(offset_bytes + size_bytes) ||
        posix_fallocate(board, (off_t)offset_bytes, (off_t)size_bytes) != 0)
        return NULL;
    void *mapped =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, board, (off_t)offset_bytes);
    return mapped == MAP_FAILED ? NULL : mapped;
}

void *ebb_shm_slots_claim(const char *address, size_t slot_bytes) {
    int board = ebb_move_off_stdio(find(address));
    if (board < 0)
        return NULL;
    atomic_uint *count = map(board, 0, sizeof *count);
    void *slot = NULL;
    if (count) {
        slot = map(board, offset_of(atomic_fetch_add(count, 1), slot_bytes), slot_bytes);
        munmap((void *)count, sizeof *count);
    }
    close(board);
    return slot;
}

bool ebb_shm_slots_read(int board, size_t index, void *slot, size_t slot_bytes) {
    return pread(board, slot, slot_bytes, (off_t)offset_of(index, slot_bytes)) ==
           (ssize_t)slot_bytes;
}
