// The memory of the tensors that one call of a PyTorch operator is given.
#ifndef EBBTIDE_TORCH_OPERATOR_ARGUMENTS_H
#define EBBTIDE_TORCH_OPERATOR_ARGUMENTS_H

#include "ebbtide/ebbtide.h"
#include "operator_traits.h"

#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <ATen/quantized/QTensorImpl.h>
#include <ATen/record_function.h>
#include <c10/util/SmallVector.h>

#include <vector>

namespace ebbtide {

// Asks for the pointer in the one way that neither throws for a fake tensor nor copies a lazy one.
inline const c10::DataPtr &data_of(const c10::Storage &storage) {
    return storage.unsafeGetStorageImpl()->_mutable_data_ptr_no_checks();
}

struct Span {
    const void *address;
    size_t size_bytes;
};

// The storages of some tensors.
struct Operands {
    c10::SmallVector<ebb_access, 16> on_host, on_gpus;
    c10::SmallVector<c10::DeviceIndex, 16> gpus; // the device of each entry in on_gpus
    bool on_other_device = false;                // some tensor's memory is not the host's
    uint64_t keys = 0;                           // the dispatch keys of them all
    std::vector<Span> *spans = nullptr;          // if set, it gets each storage on the host
    // Leaves out absent and empty tensors, and the numbers that torch has wrapped, which recipes
    // copy.
    bool for_recipes = false;

    void add_storage(const c10::Storage &storage, ebb_mode mode) {
        const c10::DataPtr &data = data_of(storage);
        if (data.device().is_cpu()) {
            if (data.get() || !for_recipes)
                on_host.push_back({data.get(), mode});
            if (spans && data.get())
                spans->push_back({data.get(), storage.nbytes()});
            return;
        }
        on_other_device = true;
        if (data.device().is_cuda() && data.get()) {
            on_gpus.push_back({data.get(), mode});
            gpus.push_back(data.device().index());
        }
    }

    // The tensors that this one holds, and that no operator is given.
    void add_hidden_parts(const at::Tensor &tensor, ebb_mode mode) {
        const c10::TensorImpl *impl = tensor.unsafeGetTensorImpl();
        if (const auto *coo = dynamic_cast<const at::SparseTensorImpl *>(impl)) {
            add_tensor(coo->indices(), mode);
            add_tensor(coo->values(), mode);
        } else if (const auto *csr = dynamic_cast<const at::SparseCsrTensorImpl *>(impl)) {
            add_tensor(csr->compressed_indices(), mode);
            add_tensor(csr->plain_indices(), mode);
            add_tensor(csr->values(), mode);
        } else if (auto *quantized =
                       dynamic_cast<at::QTensorImpl *>(tensor.unsafeGetTensorImpl())) {
            const at::QuantizerPtr quantizer = quantized->quantizer();
            if (const auto *channels =
                    dynamic_cast<at::PerChannelAffineQuantizer *>(quantizer.get())) {
                add_tensor(channels->scales(), EBB_READ);
                add_tensor(channels->zero_points(), EBB_READ);
            }
        }
    }

    void add_tensor(const at::Tensor &tensor, ebb_mode mode) {
        const c10::TensorImpl *impl = tensor.unsafeGetTensorImpl();
        const c10::Storage &storage = impl->unsafe_storage();
        if (for_recipes && !tensor.defined()) // its keys are not plain
            return;
        keys |= impl->key_set().raw_repr();
        if (storage && !(for_recipes && impl->is_wrapped_number()))
            add_storage(storage, mode);
        if (storage ? impl->is_quantized() : tensor.defined())
            add_hidden_parts(tensor, mode);
    }

    void add(const c10::IValue &value, ebb_mode mode) {
        if (value.isTensor()) {
            add_tensor(value.toTensor(), mode);
        } else if (value.isList()) {
            for (const c10::IValue &item : value.toListRef())
                add(item, mode);
        } else if (value.isTuple()) {
            for (const c10::IValue &item : value.toTupleRef().elements())
                add(item, mode);
        }
    }

    // `written` has a bit for each value.
    void add_all(Values values, uint64_t written) {
        for (const c10::IValue &value : values) {
            add(value, written & 1 ? EBB_READ_WRITE : EBB_READ);
            if (for_recipes && value.isStorage()) // set_ may copy it into a larger block
                add_storage(value.toStorage(), EBB_READ);
            written >>= 1;
        }
    }

    void set_modes(ebb_mode mode) {
        for (auto *accesses : {&on_host, &on_gpus}) {
            for (ebb_access &access : *accesses)
                access.mode = mode;
        }
    }
};

} // namespace ebbtide

#endif
