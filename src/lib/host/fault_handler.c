#include "lib/host/fault_handler.h"

#include "base/alloc.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

_Atomic uint64_t ebb_protection_generation;
bool (*_Atomic ebb_fault_server)(const void *address);

static _Atomic uintptr_t lowest = UINTPTR_MAX, highest; /* of all ranges ever watched */
static _Thread_local uint64_t retried_at __attribute__((tls_model("initial-exec")));

/* What the program has asked for. A signal handler may need it, so the lock is a spin lock, and is
 * held with signals blocked. */
static struct {
    atomic_flag lock;
    pid_t pid; /* a child of vfork shares this memory, but has handlers of its own */
    bool installed;
    bool may_pass_back; /* it displaced ours, and so may take ours for the one before it */
    struct sigaction action;
} program = {.lock = ATOMIC_FLAG_INIT};
static _Thread_local bool has_lock __attribute__((tls_model("initial-exec")));

void ebb_pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

void ebb_block_async_signals(sigset_t *before) {
    static const int synchronous[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t signals;
    sigfillset(&signals);
    for (size_t i = 0; i < EBB_LENGTH(synchronous); i++)
        sigdelset(&signals, synchronous[i]);
    ebb_kernel_sigmask(SIG_BLOCK, &signals, before);
}

static void lock_program(sigset_t *before) {
    sigset_t all;
    sigfillset(&all);
    ebb_kernel_sigmask(SIG_BLOCK, &all, before);
    while (atomic_flag_test_and_set(&program.lock))
        ebb_pause_briefly();
    has_lock = true;
}

static void unlock_program(const sigset_t *before) {
    has_lock = false;
    atomic_flag_clear(&program.lock);
    ebb_kernel_sigmask(SIG_SETMASK, before, NULL);
}

/* After a fork, the thread that held the lock does not exist. */
static void begin_process(void) {
    atomic_flag_clear(&program.lock);
    program.pid = getpid();
}

__attribute__((constructor)) static void watch_forks(void) {
    begin_process();
    pthread_atfork(NULL, NULL, begin_process);
}

bool ebb_is_vfork_child(void) {
    return program.pid && getpid() != program.pid;
}

/* A signal that was sent, and is no fault, must wait until the program unblocks or accepts it. */
static void leave_pending(const siginfo_t *info, sigset_t *mask) {
    sigaddset(mask, SIGSEGV);
    ebb_kernel_block_faults(true);
    if (info->si_code == SI_TKILL)
        raise(SIGSEGV);
    else
        kill(getpid(), SIGSEGV);
}

/* Does what the kernel would have done without our handler. */
static void pass_on(siginfo_t *info, void *context) {
    static const struct sigaction by_default = {.sa_handler = SIG_DFL};
    sigset_t before, *mask = &((ucontext_t *)context)->uc_sigmask;
    bool faulted = info->si_code > 0, blocked = ebb_program_blocks_faults(mask);
    if (blocked && !faulted) {
        leave_pending(info, mask);
        return;
    }
    lock_program(&before);
    struct sigaction action = program.action;
    bool ignored = action.sa_handler == SIG_IGN;
    bool fatal = action.sa_handler == SIG_DFL || blocked || (ignored && faulted);
    if (program.may_pass_back || action.sa_flags & SA_RESETHAND)
        program.action = by_default;
    if (fatal) {
        sigaction(SIGSEGV, &by_default, NULL);
        program.installed = false;
    }
    unlock_program(&before);
    if (fatal && !faulted) /* a fault repeats by itself */
        raise(SIGSEGV);
    if (fatal || ignored)
        return;
    if (!(action.sa_flags & SA_NODEFER))
        sigaddset(&action.sa_mask, SIGSEGV);
    ebb_mask_note note = ebb_the_mask_note;
    ebb_block_for_handler(&action.sa_mask, mask);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(SIGSEGV, info, context);
    else
        action.sa_handler(SIGSEGV);
    ebb_the_mask_note = note;
}

/* A signal may arrive after its protection has been lifted, so a fault is the program's own only if
 * it repeats with no change in between. */
static bool should_retry(const void *address) {
    bool (*serve)(const void *) = ebb_fault_server;
    if (serve && serve(address))
        return true;
    uint64_t seen = ebb_protection_generation;
    if ((uintptr_t)address < lowest || (uintptr_t)address >= highest || retried_at == seen)
        return false;
    while (seen % 2 && ebb_protection_generation == seen)
        ebb_pause_briefly();
    retried_at = seen + seen % 2;
    return true;
}

static void on_fault(int number, siginfo_t *info, void *context) {
    (void)number;
    int saved_errno = errno;
    bool retries = info->si_code > 0 && should_retry(info->si_addr);
    errno = saved_errno;
    if (!retries)
        pass_on(info, context);
}

void ebb_fault_handler_install(void) {
    static const struct sigaction ours = {.sa_sigaction = on_fault,
                                          .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    struct sigaction current;
    sigset_t before;
    lock_program(&before);
    if (sigaction(SIGSEGV, NULL, &current) == 0 && current.sa_sigaction != on_fault) {
        program.action = current;
        program.may_pass_back = program.installed;
        sigaction(SIGSEGV, &ours, NULL);
    }
    program.installed = true;
    unlock_program(&before);
}

void ebb_fault_handler_watch(const char *memory, size_t size_bytes) {
    if ((uintptr_t)memory < lowest)
        lowest = (uintptr_t)memory;
    if ((uintptr_t)memory + size_bytes > highest)
        highest = (uintptr_t)memory + size_bytes;
}

int ebb_fault_handler_sigaction(ebb_sigaction_function *real, const struct sigaction *action,
                                struct sigaction *old) {
    if (has_lock || ebb_is_vfork_child()) /* with the lock, the call is one of those above */
        return real(SIGSEGV, action, old);
    struct sigaction wanted = action ? *action : (struct sigaction){0}, current;
    sigset_t before;
    lock_program(&before);
    int result = real(SIGSEGV, NULL, &current);
    if (result == 0 && current.sa_sigaction == on_fault) {
        current = program.action;
        if (action) {
            program.action = wanted.sa_sigaction == on_fault
                                 ? (struct sigaction){.sa_handler = SIG_DFL}
                                 : wanted;
            program.may_pass_back = false;
        }
    } else if (action) {
        result = real(SIGSEGV, &wanted, NULL);
    }
    unlock_program(&before);
    if (old && result == 0)
        *old = current;
    return result;
}
