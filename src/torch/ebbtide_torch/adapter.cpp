// PyTorch as a client of the C API: its CPU allocator, and its outermost operators as ops.
#include "ebbtide/ebbtide.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>

#include <array>
#include <cstdlib>
#include <vector>

namespace {

void release(void *block) {
    if (!block)
        return;
    c10::profiledCPUMemoryReporter().Delete(block);
    ebb_free(block);
}

// The scratch memory of an operator's worker threads comes in a different order every time, so no
// plan could place it. It stays outside, and ebb_free knows it by its address.
void *acquire(size_t size_bytes) {
    if (!at::in_parallel_region())
        return ebb_alloc(size_bytes);
    void *block = nullptr;
    return posix_memalign(&block, EBB_ALIGNMENT, size_bytes) == 0 ? block : nullptr;
}

struct Allocator final : c10::Allocator {
    c10::DataPtr allocate(size_t size_bytes) override {
        void *block = size_bytes ? acquire(size_bytes) : nullptr;
        if (size_bytes && !block) {
            c10::profiledCPUMemoryReporter().OutOfMemory(size_bytes);
            TORCH_CHECK_WITH(OutOfMemoryError, false, "ebbtide: out of memory: tried to allocate ",
                             size_bytes, " bytes");
        }
        c10::profiledCPUMemoryReporter().New(block, size_bytes);
        return {block, block, &release, c10::Device(c10::DeviceType::CPU)};
    }

    c10::DeleterFnPtr raw_deleter() const override {
        return &release;
    }

    void copy_data(void *to, const void *from, size_t size_bytes) const override {
        default_copy_data(to, from, size_bytes);
    }
};

// Asks for the pointer in the one way that neither throws for a fake tensor nor copies a lazy one.
void collect(const c10::IValue &value, ebb_mode mode, std::vector<ebb_access> &accesses) {
    if (value.isTensor()) {
        const c10::Storage &storage = value.toTensor().unsafeGetTensorImpl()->unsafe_storage();
        if (storage)
            accesses.push_back(
                {storage.unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().get(), mode});
    } else if (value.isList()) {
        for (const c10::IValue &item : value.toListRef())
            collect(item, mode, accesses);
    } else if (value.isTuple()) {
        for (const c10::IValue &item : value.toTupleRef().elements())
            collect(item, mode, accesses);
    }
}

// A bit for each of the first 64 arguments that the operator writes to. Reading a schema copies it,
// so recent answers are kept, by the address of the operator's name.
uint64_t written_arguments(const at::RecordFunction &record) {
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

thread_local const at::RecordFunction *outermost = nullptr;

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction &record) {
    if (outermost || record.isAsync() || at::in_parallel_region() || !record.operator_name())
        return nullptr;
    std::vector<ebb_access> accesses;
    uint64_t written = written_arguments(record);
    for (const c10::IValue &input : record.inputs()) {
        collect(input, written & 1 ? EBB_READ_WRITE : EBB_READ, accesses);
        written >>= 1;
    }
    outermost = &record;
    ebb_op_begin(record.name(), accesses.data(), accesses.size());
    return nullptr;
}

void on_end(const at::RecordFunction &record, at::ObserverContext *) {
    if (outermost != &record)
        return;
    outermost = nullptr;
    ebb_op_end();
}

} // namespace

extern "C" EBB_API void ebb_torch_install() {
    static auto *const allocator = new Allocator; // tensors outlive static destructors
    c10::SetCPUAllocator(allocator, 1);
    at::addGlobalCallback(at::RecordFunctionCallback(on_begin, on_end)
                              .needsInputs(true)
                              .scopes({at::RecordScope::FUNCTION}));
}
