#ifndef EBB_LIB_CUDA_MEMORY_PCIE_BANDWIDTH_H
#define EBB_LIB_CUDA_MEMORY_PCIE_BANDWIDTH_H

#include "base/link_speed.h"
#include "lib/cuda/driver/driver.h"

/* Times copies of the kind that swaps are, each way alone and both at once, in the current context.
 * It leaves nothing behind. */
ebb_status ebb_measure_pcie_bandwidth(CUdevice device, uint64_t page_bytes, ebb_link *link,
                                      ebb_error *err);

#endif
