// Passing torch's CUDA streams to ebbtide's C API.
#ifndef EBBTIDE_TORCH_CUDA_STREAMS_H
#define EBBTIDE_TORCH_CUDA_STREAMS_H

#include "ebbtide/cuda.h"
#include "operator_observer.h"

#include <c10/core/Allocator.h>
#include <c10/cuda/CUDAStream.h>

namespace ebbtide {

inline bool forked = false; // CUDA cannot be used in a forked child

inline void *current_stream(int device) {
    return c10::cuda::getCurrentCUDAStream(static_cast<c10::DeviceIndex>(device)).stream();
}

// As in recordStream.
inline void record_stream(const c10::DataPtr &data, c10::cuda::CUDAStream stream) {
    const bool on_other_device = stream.device() != data.device();
    if (on_other_device)
        ebb_cuda_keep(data.get());
    if (!on_other_device || stream.stream()) // null would mean the block's own device
        ebb_cuda_use_on(data.get(), stream.stream());
}

} // namespace ebbtide

#endif
