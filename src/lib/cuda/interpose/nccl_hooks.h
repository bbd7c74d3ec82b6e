/* What others need of the wrappers of NCCL's functions, which the library exports. */
#ifndef EBB_LIB_CUDA_INTERPOSE_NCCL_HOOKS_H
#define EBB_LIB_CUDA_INTERPOSE_NCCL_HOOKS_H

#include <stdbool.h>

/* Whether this thread is inside a collective, whose kernels wait for other ranks. */
extern _Thread_local bool ebb_in_collective __attribute__((tls_model("initial-exec")));

/* And what that call queues uses no buffers but those that it was given, unlike a group's end. */
extern _Thread_local bool ebb_collective_declares_buffers
    __attribute__((tls_model("initial-exec")));

/* The wrapper for a function of NCCL's, or the function itself. */
void *ebb_nccl_substitute(const char *name, void *function);

/* Whether we export a wrapper of this name, and nothing else that the program sees does. */
bool ebb_nccl_is_missing(const char *name);

#endif
