/* What the host API needs from the CUDA code. A build without CUDA's headers has stubs for
 * these. */
#ifndef EBB_LIB_CUDA_ENTRY_POINTS_H
#define EBB_LIB_CUDA_ENTRY_POINTS_H

#include "base/error.h"
#include "protocol/gpu.h"

/* Whether a plan or a budget could be applied to a GPU in this process. */
ebb_status ebb_cuda_check_enabling(ebb_error *err);

/* Call once ebb_enable has changed the settings, which asked for nothing before. */
void ebb_cuda_enable(void);

/* The GPUs on which the calling thread's ebb_step ends a step. Call once for each ebb_step. */
ebb_gpu_set ebb_gpus_ending_step(void);

void ebb_gpus_step(ebb_gpu_set gpus);

/* The address, if it is in a GPU block, has been given to code that we cannot see. */
void ebb_gpus_escape(const void *address);

#endif
