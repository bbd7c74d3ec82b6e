// Where a tensor's elements were, so that a replay can make a tensor like it over the same bytes.
#ifndef EBBTIDE_TORCH_TENSOR_LAYOUT_H
#define EBBTIDE_TORCH_TENSOR_LAYOUT_H

#include "operator_arguments.h"

namespace ebbtide {

// A tensor over memory that it does not own.
inline at::Tensor tensor_at(void *block, size_t size_bytes, c10::Device device,
                            caffe2::TypeMeta dtype) {
    c10::Storage storage(c10::Storage::use_byte_size_t(), size_bytes, c10::DataPtr(block, device));
    const auto key = device.is_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::CUDA;
    return at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key),
                                                    dtype);
}

// Strides and offsets are kept exactly, since they decide which kernel runs.
struct TensorLayout {
    const void *block; // as the operator knew it
    size_t size_bytes;
    c10::Device device;
    caffe2::TypeMeta dtype;
    c10::SmallVector<int64_t, 5> sizes, strides;
    int64_t offset;

    explicit TensorLayout(const c10::TensorImpl &tensor)
        : block(data_of(tensor.unsafe_storage()).get()),
          size_bytes(tensor.unsafe_storage().nbytes()), device(tensor.device()),
          dtype(tensor.dtype()), sizes(tensor.sizes().begin(), tensor.sizes().end()),
          strides(tensor.strides().begin(), tensor.strides().end()),
          offset(tensor.storage_offset()) {}

    at::Tensor at(void *address) const {
        at::Tensor tensor = tensor_at(address, size_bytes, device, dtype);
        tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
        return tensor;
    }

    bool has_shape_of(const at::Tensor &tensor) const {
        return tensor.defined() && tensor.device() == device && tensor.dtype() == dtype &&
               tensor.sizes().equals(sizes);
    }

    bool describes(const at::Tensor &tensor, const void *address) const {
        return data_of(tensor.storage()).get() == address && tensor.storage_offset() == offset &&
               tensor.strides().equals(strides);
    }
};

} // namespace ebbtide

#endif
