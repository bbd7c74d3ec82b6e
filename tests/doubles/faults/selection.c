/* Reads the FAULT variables and decides which calls fail. */
#include "faults.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK_BYTES = 4096 };

static enum { NONE, ALLOC, WRITE, KILL, FULL } kind;
static uint64_t at;
static bool stays;
static const char *victim;
static struct { _Atomic uint64_t calls, faults; } * counts;

static bool is_set_to(const char *name, const char *value) {
    const char *found = getenv(name);
    return found && strcmp(found, value) == 0;
}

bool lacks(const char *feature) {
    return is_set_to("FAULT_LACKS", feature);
}

__attribute__((constructor)) static void begin(void) {
    const char *path = getenv("FAULT_COUNTS"), *number = getenv("FAULT_AT");
    victim = getenv("FAULT_IN");
    if (!path || !number || !victim)
        return;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (counts == MAP_FAILED)
        abort();
    close(fd);
    open_stack_log();
    at = strtoull(number, NULL, 10);
    stays = getenv("FAULT_STAYS");
    if (is_set_to("FAULT", "full"))
        kind = FULL;
    else if (strcmp(victim, program_invocation_short_name) == 0)
        kind = is_set_to("FAULT", "alloc") ? ALLOC : is_set_to("FAULT", "kill") ? KILL : WRITE;
}

static bool fail(int cause) {
    counts->faults++;
    if (kind == KILL)
        kill(getpid(), SIGKILL);
    errno = cause;
    return true;
}

static bool is_selected(int cause) {
    uint64_t call = ++counts->calls;
    if (kind == ALLOC)
        log_if_new_stack(call);
    return at && (call == at || (stays && call > at)) && fail(cause);
}

bool allocation_fails(void) {
    return kind == ALLOC && is_selected(ENOMEM);
}

void before_removal(void) {
    if (kind == KILL)
        is_selected(0);
}

bool naming_fails(const char *path) {
    if (kind == FULL)
        return strstr(path, victim) && counts->calls > at && fail(ENOSPC);
    return (kind == WRITE || kind == KILL) && is_selected(ENOSPC);
}

static bool is_on_full_disk(int fd) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, victim);
}

/* Even a write over old bytes takes room, as it does on a file system that copies on write. */
size_t room_for(int fd, size_t size_bytes) {
    struct stat info;
    if (kind < WRITE || fstat(fd, &info) != 0 || !S_ISREG(info.st_mode))
        return size_bytes;
    if (kind != FULL)
        return is_selected(ENOSPC) ? 0 : size_bytes;
    if (!is_on_full_disk(fd))
        return size_bytes;
    uint64_t used = atomic_fetch_add(&counts->calls, size_bytes);
    if (used + size_bytes <= at)
        return size_bytes;
    fail(ENOSPC);
    return used < at ? (at - used) / BLOCK_BYTES * BLOCK_BYTES : 0;
}
