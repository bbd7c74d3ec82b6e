// The tensors that an operator names.
#ifndef EBBTIDE_TORCH_OPERATORS_H
#define EBBTIDE_TORCH_OPERATORS_H

#include "ebbtide/ebbtide.h"

#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>
#include <c10/util/SmallVector.h>

#include <array>
#include <vector>

namespace ebbtide {

struct Span {
    const void *address;
    size_t size_bytes;
};

// The accesses to one kind of device's memory.
struct Operands {
    c10::DeviceType type;
    c10::SmallVector<ebb_access, 16> accesses{};
    c10::SmallVector<c10::DeviceIndex, 16> devices{}; // of each
    bool elsewhere = false;                           // some tensor has memory on another kind
    bool in_python = false;                           // some tensor has a __torch_dispatch__
    std::vector<Span> *spans = nullptr;               // if set, it gets the storage of each access

    // Asks for the pointer in the one way that neither throws for a fake tensor nor copies a lazy
    // one.
    void add_tensor(const at::Tensor &tensor, ebb_mode mode) {
        const c10::TensorImpl *impl = tensor.unsafeGetTensorImpl();
        in_python |= impl->is_python_dispatch();
        if (const c10::Storage &storage = impl->unsafe_storage()) {
            const c10::DataPtr &data =
                storage.unsafeGetStorageImpl()->_mutable_data_ptr_no_checks();
            const bool here = data.device().type() == type;
            elsewhere |= !here;
            if (here) {
                accesses.push_back({data.get(), mode});
                devices.push_back(data.device().index());
            }
            if (spans && here && data.get())
                spans->push_back({data.get(), storage.nbytes()});
        } else if (const auto *coo = dynamic_cast<const at::SparseTensorImpl *>(impl)) {
            add_tensor(coo->indices(), mode);
            add_tensor(coo->values(), mode);
        } else if (const auto *csr = dynamic_cast<const at::SparseCsrTensorImpl *>(impl)) {
            add_tensor(csr->compressed_indices(), mode);
            add_tensor(csr->plain_indices(), mode);
            add_tensor(csr->values(), mode);
        }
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

    void add_inputs(const at::RecordFunction &record) {
        uint64_t written = written_arguments(record);
        for (const c10::IValue &input : record.inputs()) {
            add(input, written & 1 ? EBB_READ_WRITE : EBB_READ);
            written >>= 1;
        }
    }

    // A bit for each of the first 64 arguments that the operator writes to. Reading a schema copies
    // it, so recent answers are kept, by the address of the operator's name.
    static uint64_t written_arguments(const at::RecordFunction &record) {
        thread_local std::array<std::pair<const char *, uint64_t>, 509> known;
        auto &[name, written] = known[reinterpret_cast<uintptr_t>(record.name()) % known.size()];
        if (name == record.name())
            return written;
        name = record.name();
        written = 0;
        const auto schema = record.operator_schema();
        for (size_t i = 0; schema && i < schema->arguments().size() && i < 64; i++) {
            const c10::AliasInfo *alias = schema->arguments()[i].alias_info();
            written |= uint64_t{alias && alias->isWrite()} << i;
        }
        return written;
    }
};

} // namespace ebbtide

#endif
