// What a PyTorch operator's schema says about it, and the memory of the tensors that one call is
// given.
#ifndef EBBTIDE_TORCH_OPERATOR_ARGUMENTS_H
#define EBBTIDE_TORCH_OPERATOR_ARGUMENTS_H

#include "base/view_operators.h"
#include "ebbtide/ebbtide.h"

#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <ATen/core/function_schema.h>
#include <ATen/quantized/QTensorImpl.h>
#include <ATen/record_function.h>
#include <c10/util/SmallVector.h>

#include <string_view>
#include <vector>

namespace ebbtide {

struct Operator {
    uint64_t written = 0; // a bit for each of the first 64 arguments that it writes to
    bool is_aten = false, is_view = false;
    bool is_collective = false; // it goes on after it returns, on a stream or a thread of its own
    bool is_c10d = false;       // and returns the work that tells when that has ended
    bool returns_tensors = false;
    bool keeps_tensors = false; // between calls, which only the operators nested in it name

    explicit Operator(const c10::FunctionSchema &schema) {
        const auto named = [&](std::string_view start) {
            return schema.name().rfind(start, 0) == 0;
        };
        is_aten = named("aten::");
        is_view = ebb_is_view_operator(schema.name().c_str());
        for (const char *rnn : {"aten::lstm", "aten::gru", "aten::rnn_tanh", "aten::rnn_relu"})
            keeps_tensors |= schema.name() == rnn; // the state of cuDNN's dropout
        is_c10d = named("c10d::");
        is_collective =
            named("c10d") || named("_c10d") || named("symm_mem::") || named("_dtensor::");
        for (size_t i = 0; i < schema.arguments().size() && i < 64; i++) {
            const c10::AliasInfo *alias = schema.arguments()[i].alias_info();
            written |= uint64_t{alias && alias->isWrite()} << i;
        }
        for (const c10::Argument &result : schema.returns())
            returns_tensors |= result.type()->str().find("Tensor") != std::string::npos;
    }
};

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

    // Asks for the pointer in the one way that neither throws for a fake tensor nor copies a lazy
    // one.
    void add_storage(const c10::Storage &storage, ebb_mode mode) {
        const c10::DataPtr &data = storage.unsafeGetStorageImpl()->_mutable_data_ptr_no_checks();
        if (data.device().is_cpu()) {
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
        keys |= impl->key_set().raw_repr();
        if (storage)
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

    void add_inputs(const at::RecordFunction &record, const Operator &op) {
        uint64_t written = op.written;
        for (const c10::IValue &input : record.inputs()) {
            add(input, written & 1 ? EBB_READ_WRITE : EBB_READ);
            written >>= 1;
        }
    }
};

} // namespace ebbtide

#endif
