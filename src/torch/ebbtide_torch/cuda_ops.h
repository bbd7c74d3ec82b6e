// PyTorch's operators as device ops.
#ifndef EBBTIDE_TORCH_CUDA_OPS_H
#define EBBTIDE_TORCH_CUDA_OPS_H

#include <c10/core/Device.h>

#include <atomic>

namespace ebbtide {

inline std::atomic<c10::DeviceIndex> managed_device{-1}; // that of the first block
inline bool forked = false;                              // CUDA is dead in this process

void watch_operators();

// Has no effect after the first time.
void claim_device(c10::DeviceIndex device);

// This thread has allocated a block, perhaps where another has just been.
void block_born(const void *block);

} // namespace ebbtide

#endif
