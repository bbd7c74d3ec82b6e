/* Wrappers for NCCL's functions, which make each collective an op. This is what dlsym needs of
 * them. */
#ifndef EBB_LIB_CUDA_INTERPOSE_NCCL_HOOKS_H
#define EBB_LIB_CUDA_INTERPOSE_NCCL_HOOKS_H

#include <stdbool.h>

/* The wrapper for an NCCL function, or the function itself if it has none. */
void *ebb_nccl_substitute(const char *name, void *function);

/* Whether we export a wrapper of this name, and no other visible library defines it. */
bool ebb_nccl_is_missing(const char *name);

#endif
