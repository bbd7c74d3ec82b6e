/* Pinning of host memory that the program registers. */
#include "pinned.h"

#include "base/numbers.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    uintptr_t first, end;
} span;

static span pages_under(const void *address, size_t size) {
    uintptr_t unit = (uintptr_t)sysconf(_SC_PAGESIZE);
    return (span){(uintptr_t)address / unit * unit, ebb_round_up((uintptr_t)address + size, unit)};
}

static bool is_in_memory(const char *line) {
    return strstr(line, " /memfd:") || strstr(line, " /dev/zero") || strstr(line, " /dev/shm/") ||
           strstr(line, " /SYSV");
}

/* With an old size of 0, mremap gives shared pages a second address. */
static bool map_again(span pages, char *alias, bool *all_shared) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL, *rest;
    size_t capacity = 0;
    uintptr_t at = pages.first;
    while (maps && at < pages.end && getline(&line, &capacity, maps) > 0) {
        uintptr_t first = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        bool shared = rest[4] == 's';
        if (end <= at)
            continue;
        end = EBB_MIN(end, pages.end);
        if (first > at || (shared && !is_in_memory(line)))
            break;
        if (shared && mremap((void *)at, 0, end - at, MREMAP_MAYMOVE | MREMAP_FIXED,
                             alias + (at - pages.first)) == MAP_FAILED)
            break;
        *all_shared &= shared;
        at = end;
    }
    free(line);
    if (maps)
        fclose(maps);
    return at == pages.end;
}

void *dbl_pin(void *address, size_t size) {
    span pages = pages_under(address, size);
    char *alias = mmap(NULL, pages.end - pages.first, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (alias == MAP_FAILED)
        return NULL;
    bool all_shared = true, pinnable = map_again(pages, alias, &all_shared);
    if (pinnable && all_shared)
        return alias + ((uintptr_t)address - pages.first);
    munmap(alias, pages.end - pages.first);
    return pinnable ? address : NULL;
}

void dbl_unpin(void *pinned, const void *address, size_t size) {
    span pages = pages_under(pinned, size);
    if (pinned != address)
        munmap((void *)pages.first, pages.end - pages.first);
}
