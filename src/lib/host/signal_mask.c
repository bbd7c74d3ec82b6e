/* siglongjmp and the return from a handler restore a mask with no call that could be wrapped. So
 * the kernel blocks a marker in place of SIGSEGV, and a note counts only while it does. The marker
 * is a signal that Linux never raises. */
#include "lib/host/signal_mask.h"

#include <errno.h>

enum { MARKER = SIGSTKFLT };

int (*_Atomic ebb_kernel_sigmask)(int, const sigset_t *, sigset_t *) = pthread_sigmask;
_Thread_local ebb_mask_note ebb_the_mask_note __attribute__((tls_model("initial-exec")));

bool ebb_program_blocks_faults(const sigset_t *kernel_mask) {
    return ebb_the_mask_note.blocks_faults && sigismember(kernel_mask, MARKER);
}

void ebb_mask_for_kernel(sigset_t *mask) {
    bool blocks_faults = sigismember(mask, SIGSEGV);
    ebb_the_mask_note = (ebb_mask_note){blocks_faults, blocks_faults && !sigismember(mask, MARKER)};
    sigdelset(mask, SIGSEGV);
    if (blocks_faults)
        sigaddset(mask, MARKER);
}

static void mask_for_program(sigset_t *mask) {
    if (!ebb_program_blocks_faults(mask))
        return;
    sigaddset(mask, SIGSEGV);
    if (ebb_the_mask_note.adds_marker)
        sigdelset(mask, MARKER);
}

static void apply(int how, const sigset_t *set, sigset_t *mask) {
    for (int number = 1; number < NSIG; number++) {
        bool named = sigismember(set, number) == 1;
        if (named && how != SIG_UNBLOCK)
            sigaddset(mask, number);
        else if (named || how == SIG_SETMASK)
            sigdelset(mask, number);
    }
}

int ebb_program_sigmask(int how, const sigset_t *set, sigset_t *old) {
    if (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
        return EINVAL;
    sigset_t mask;
    sigemptyset(&mask);
    int cause = ebb_kernel_sigmask(SIG_BLOCK, NULL, &mask), saved_errno = errno;
    mask_for_program(&mask);
    sigset_t before = mask;
    if (set && !cause) {
        apply(how, set, &mask);
        errno = saved_errno; /* libc refuses to add or remove its own signals */
        ebb_mask_for_kernel(&mask);
        cause = ebb_kernel_sigmask(SIG_SETMASK, &mask, NULL);
    }
    if (old && !cause)
        *old = before;
    return cause;
}

/* If the marker was blocked already, it could not show that the handler has left by a jump. */
void ebb_block_for_handler(const sigset_t *set, const sigset_t *interrupted_mask) {
    if (sigismember(interrupted_mask, MARKER))
        ebb_kernel_sigmask(SIG_BLOCK, set, NULL);
    else
        ebb_program_sigmask(SIG_BLOCK, set, NULL);
}

void ebb_kernel_block_faults(bool blocked) {
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    ebb_kernel_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &faults, NULL);
}
