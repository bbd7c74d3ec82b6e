// PyTorch's operators as device ops.
#ifndef EBBTIDE_TORCH_CUDA_OPS_H
#define EBBTIDE_TORCH_CUDA_OPS_H

#include <c10/cuda/CUDAGuard.h>

#include <atomic>

namespace ebbtide {

inline std::atomic<c10::DeviceIndex> managed_device{-1}; // that of the first block
inline bool forked = false;                              // CUDA is dead in this process

// Makes a device's context current, as the calls that take a stream require. torch leaves that to a
// thread's first call to the runtime, which may be yet to come.
class InContext {
    c10::cuda::CUDAGuard guard;

  public:
    explicit InContext(c10::DeviceIndex device) : guard(device) {
        thread_local c10::DeviceIndex bound = -1;
        if (bound != device)
            C10_CUDA_CHECK(cudaSetDevice(device));
        bound = device;
    }
};

void watch_operators();

// Has no effect after the first time.
void claim_device(c10::DeviceIndex device);

void use_on(const void *block, c10::cuda::CUDAStream stream);

} // namespace ebbtide

#endif
