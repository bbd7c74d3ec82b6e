// torch's streams, as the library takes them.
#ifndef EBBTIDE_TORCH_CUDA_STREAMS_H
#define EBBTIDE_TORCH_CUDA_STREAMS_H

#include "ebbtide/cuda.h"
#include "operator_observer.h"

#include <c10/core/Allocator.h>
#include <c10/cuda/CUDAStream.h>

namespace ebbtide {

inline bool forked = false; // CUDA is dead in this process

inline void *current_stream(int device) {
    return c10::cuda::getCurrentCUDAStream(static_cast<c10::DeviceIndex>(device)).stream();
}

// As in recordStream.
inline void use_on(const c10::DataPtr &data, c10::cuda::CUDAStream stream) {
    const bool elsewhere = stream.device() != data.device();
    if (elsewhere)
        ebb_cuda_keep(data.get());
    if (!elsewhere || stream.stream()) // the library would take null for the block's own device's
        ebb_cuda_use_on(data.get(), stream.stream());
}

} // namespace ebbtide

#endif
