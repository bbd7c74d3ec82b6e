/* Swaps and replays leave blocks' addresses on the program's stack. Libraries build their kernels'
 * arguments there, in structs that are partly uninitialized, so the argument scan would take those
 * addresses for uses of the very blocks that have just been swapped out. */
#ifndef EBB_LIB_CUDA_DRIVER_STACK_CLEARING_H
#define EBB_LIB_CUDA_DRIVER_STACK_CLEARING_H

#include <stdbool.h>

/* This thread has made driver calls of our own since its stack was last cleared. */
extern _Thread_local bool ebb_stack_needs_clearing __attribute__((tls_model("initial-exec")));

/* Zeroes the unused stack below the caller. */
void ebb_clear_stack(void);

#endif
