#include "lib/host/write_barrier.h"

#include "lib/host/fault_handler.h"

#include <sys/mman.h>

static _Atomic unsigned inhibitors;
static sigset_t signals_before; /* of the thread that holds the barrier */
static _Thread_local bool holds_barrier __attribute__((tls_model("initial-exec")));

bool ebb_write_barrier_begin(char *memory, size_t size_bytes) {
    ebb_fault_handler_install();
    ebb_fault_handler_watch(memory, size_bytes);
    /* A handler that wrote to the memory would wait for its own thread. */
    ebb_block_async_signals(&signals_before);
    holds_barrier = true;
    ebb_protection_generation++;
    while (inhibitors)
        ebb_pause_briefly();
    return mprotect(memory, size_bytes, PROT_READ) == 0;
}

void ebb_write_barrier_end(void) {
    sigset_t signals = signals_before;
    ebb_protection_generation++;
    holds_barrier = false;
    ebb_kernel_sigmask(SIG_SETMASK, &signals, NULL);
}

bool ebb_write_barrier_inhibit(void) {
    if (holds_barrier)
        return false;
    for (inhibitors++; ebb_protection_generation % 2; inhibitors++) {
        inhibitors--;
        ebb_pause_briefly();
    }
    return true;
}

void ebb_write_barrier_allow(void) {
    inhibitors--;
}
