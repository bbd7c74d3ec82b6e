#include "lib/host/write_barrier.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>

static _Atomic uint64_t generation;                     /* odd while a barrier is active */
static _Atomic uintptr_t lowest = UINTPTR_MAX, highest; /* of all ranges ever protected */
static _Atomic unsigned inhibitors;
static struct sigaction previous;
static sigset_t signals_before; /* of the thread that holds the barrier */
static _Thread_local bool holds_barrier __attribute__((tls_model("initial-exec")));
static _Thread_local uint64_t retried_at __attribute__((tls_model("initial-exec")));

static void pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

/* A signal may arrive after its barrier has ended, so a fault is the program's own only if it
 * repeats with no barrier in between. It then goes to the previous handler. */
static void on_fault(int number, siginfo_t *info, void *context) {
    (void)context;
    int saved_errno = errno;
    uintptr_t address = (uintptr_t)info->si_addr;
    bool faulted = info->si_code > 0;
    if (faulted && address >= lowest && address < highest && retried_at != generation) {
        uint64_t seen = generation;
        while (seen % 2 && generation == seen)
            pause_briefly();
        retried_at = seen + seen % 2;
    } else {
        sigaction(number, &previous, NULL);
        previous = (struct sigaction){.sa_handler = SIG_DFL}; /* it may pass the signal back */
        if (!faulted)
            raise(number);
    }
    errno = saved_errno;
}

bool ebb_write_barrier_begin(char *memory, size_t size_bytes) {
    struct sigaction current; /* the program may have installed its own since */
    if (sigaction(SIGSEGV, NULL, &current) == 0 && current.sa_sigaction != on_fault) {
        previous = current;
        sigaction(
            SIGSEGV,
            &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            NULL);
    }
    if ((uintptr_t)memory < lowest)
        lowest = (uintptr_t)memory;
    if ((uintptr_t)memory + size_bytes > highest)
        highest = (uintptr_t)memory + size_bytes;
    sigset_t signals; /* a handler that wrote to the memory would wait for its own thread */
    sigfillset(&signals);
    sigdelset(&signals, SIGSEGV);
    sigdelset(&signals, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &signals, &signals_before);
    holds_barrier = true;
    generation++;
    while (inhibitors)
        pause_briefly();
    return mprotect(memory, size_bytes, PROT_READ) == 0;
}

void ebb_write_barrier_end(void) {
    sigset_t signals = signals_before;
    generation++;
    holds_barrier = false;
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
}

bool ebb_write_barrier_inhibit(void) {
    if (holds_barrier)
        return false;
    for (inhibitors++; generation % 2; inhibitors++) {
        inhibitors--;
        pause_briefly();
    }
    return true;
}

void ebb_write_barrier_allow(void) {
    inhibitors--;
}
