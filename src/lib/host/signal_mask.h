/* Keeps SIGSEGV deliverable in a thread whose program has blocked it, since the kernel would end
 * the process at a fault in the library's memory. The kernel's mask lacks that signal, and the
 * thread remembers what the program asked for. All of this is async-signal-safe. */
#ifndef EBB_LIB_HOST_SIGNAL_MASK_H
#define EBB_LIB_HOST_SIGNAL_MASK_H

#include <signal.h>
#include <stdbool.h>

/* pthread_sigmask without the wrapper. The library's own changes of mask go through it. */
extern int (*_Atomic ebb_kernel_sigmask)(int how, const sigset_t *set, sigset_t *old);

/* What the thread remembers. It is to be inherited, and restored after a signal's handler. */
typedef struct {
    bool blocks_faults, adds_marker;
} ebb_mask_note;

extern _Thread_local ebb_mask_note ebb_the_mask_note __attribute__((tls_model("initial-exec")));

/* Does the program's pthread_sigmask. */
int ebb_program_sigmask(int how, const sigset_t *set, sigset_t *old);

/* Turns a mask of the program's into one for the kernel, which the thread is about to have. */
void ebb_mask_for_kernel(sigset_t *mask);

/* Whether the program has blocked SIGSEGV, given the kernel's mask for this thread. */
bool ebb_program_blocks_faults(const sigset_t *kernel_mask);

/* Blocks signals for a handler of the program's, which has interrupted code with that mask. */
void ebb_block_for_handler(const sigset_t *set, const sigset_t *interrupted_mask);

/* Changes only whether the kernel blocks SIGSEGV in this thread. */
void ebb_kernel_block_faults(bool blocked);

#endif
