/* Measures the bandwidth and latency of copies between a GPU and the host, for the planner. */
#ifndef EBB_LIB_CUDA_MEMORY_PCIE_BANDWIDTH_H
#define EBB_LIB_CUDA_MEMORY_PCIE_BANDWIDTH_H

#include "base/link_speed.h"
#include "lib/cuda/driver/driver.h"

/* Times swap-like copies in each direction, alone and both at once, in the current context. It
 * frees all that it allocates. */
ebb_status ebb_measure_pcie_bandwidth(CUdevice device, uint64_t page_bytes, ebb_link *link,
                                      ebb_error *err);

#endif
