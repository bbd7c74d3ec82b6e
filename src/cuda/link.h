#ifndef EBB_CUDA_LINK_H
#define EBB_CUDA_LINK_H

#include "base/link.h"
#include "cuda/driver.h"

/* Times copies of the kind that swaps are, each way alone and both at once, in the current context.
 * It leaves nothing behind. */
ebb_status ebb_measure_gpu_link(CUdevice device, uint64_t page_bytes, ebb_link *link,
                                ebb_error *err);

#endif
