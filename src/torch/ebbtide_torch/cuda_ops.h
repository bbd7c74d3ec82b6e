// PyTorch's operators as device ops.
#ifndef EBBTIDE_TORCH_CUDA_OPS_H
#define EBBTIDE_TORCH_CUDA_OPS_H

#include <c10/core/Allocator.h>
#include <c10/cuda/CUDAStream.h>

namespace ebbtide {

inline bool forked = false; // CUDA is dead in this process

void watch_operators();

// As in recordStream.
void use_on(const c10::DataPtr &data, c10::cuda::CUDAStream stream);

// This thread has allocated a block, perhaps where another has just been.
void block_born(const void *block);

} // namespace ebbtide

#endif
