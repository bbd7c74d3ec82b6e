/* The GPUs' part of ebb_enable. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_ENABLE_H
#define EBB_LIB_CUDA_LIFECYCLE_ENABLE_H

#include "base/error.h"

/* Whether a GPU could be held to a plan or a budget in this process. */
ebb_status ebb_cuda_check_enabling(ebb_error *err);

/* The settings have changed, from asking for nothing. */
void ebb_cuda_enable(void);

#endif
