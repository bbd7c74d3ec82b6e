/* The GPUs' part of ebb_enable. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_ENABLE_H
#define EBB_LIB_CUDA_LIFECYCLE_ENABLE_H

#include "base/error.h"

/* Whether a plan or a budget could be applied to a GPU in this process. */
ebb_status ebb_cuda_check_enabling(ebb_error *err);

/* Call once ebb_enable has changed the settings, which asked for nothing before. */
void ebb_cuda_enable(void);

#endif
