/* Logs the first allocation from each distinct call stack, so that a test can fail each one. */
#include "faults.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEPTH = 64, SLOTS = 1 << 18 };

static int list = -1;
static _Atomic uint64_t chains[SLOTS];

void open_stack_log(void) {
    const char *path = getenv("FAULT_STACKS");
    void *frame;
    if (!path)
        return;
    backtrace(&frame, 1); /* which allocates, the first time */
    list = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* However SQLite came to need memory, its caller gets the same code. */
static uint64_t hash_of_stack(void) {
    void *frames[DEPTH];
    uint64_t hash = 1;
    for (int i = backtrace(frames, DEPTH); i-- > 0;) {
        Dl_info info;
        if (dladdr(frames[i], &info) && strstr(info.dli_fname, "libsqlite3"))
            break;
        hash = (hash ^ (uintptr_t)frames[i]) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash;
}

void log_if_new_stack(uint64_t call) {
    if (list < 0)
        return;
    uint64_t hash = hash_of_stack(), held = 0;
    for (size_t i = hash; !atomic_compare_exchange_strong(&chains[i % SLOTS], &held, hash); i++) {
        if (held == hash)
            return;
        held = 0;
    }
    if (write(list, &call, sizeof call) != sizeof call)
        abort();
}
