/* fork handlers for the GPUs. They hold every GPU's lock across the fork, and turn the library off
 * in the child. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_FORK_H
#define EBB_LIB_CUDA_LIFECYCLE_FORK_H

void ebb_cuda_register_fork_handlers(void);

#endif
