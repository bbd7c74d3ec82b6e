#include "lib/host/write_barrier.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>

static _Atomic uint64_t changes;                        /* odd while a bar stands */
static _Atomic uintptr_t lowest = UINTPTR_MAX, highest; /* of all that was ever barred */
static _Atomic unsigned deferrals;
static struct sigaction previous;
static sigset_t signals_before; /* of the thread whose bar stands */
static _Thread_local bool barring __attribute__((tls_model("initial-exec")));
static _Thread_local uint64_t retried_at __attribute__((tls_model("initial-exec")));

static void pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

/* A signal may arrive after its bar has gone, so a fault is only the program's own when it comes
 * again with no bar in between. Then it goes to the handler that we displaced. */
static void on_fault(int number, siginfo_t *info, void *context) {
    (void)context;
    int saved_errno = errno;
    uintptr_t address = (uintptr_t)info->si_addr;
    bool faulted = info->si_code > 0;
    if (faulted && address >= lowest && address < highest && retried_at != changes) {
        uint64_t seen = changes;
        while (seen % 2 && changes == seen)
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
    struct sigaction current; /* the program may have put its own in since */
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
    barring = true;
    changes++;
    while (deferrals)
        pause_briefly();
    return mprotect(memory, size_bytes, PROT_READ) == 0;
}

void ebb_write_barrier_end(void) {
    sigset_t signals = signals_before;
    changes++;
    barring = false;
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
}

bool ebb_write_barrier_inhibit(void) {
    if (barring)
        return false;
    for (deferrals++; changes % 2; deferrals++) {
        deferrals--;
        pause_briefly();
    }
    return true;
}

void ebb_write_barrier_allow(void) {
    deferrals--;
}
