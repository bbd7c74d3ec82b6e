// PyTorch as a client of the C API: its CPU allocator, and its outermost operators as ops.
#include "collectives.h"
#include "operators.h"

#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include <cstdlib>

namespace {

using ebbtide::Collectives;

void release(void *block) {
    if (!block)
        return;
    c10::profiledCPUMemoryReporter().Delete(block);
    ebb_free(block);
}

// The scratch memory of an operator's worker threads comes in a different order every time, so no
// plan could place it. It stays outside, and ebb_free knows it by its address.
void *acquire(size_t size_bytes) {
    if (!at::in_parallel_region() && !Collectives::is_backend_at_work())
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

thread_local const at::RecordFunction *outermost = nullptr;
thread_local bool op_is_open = false;

void begin_outermost(const at::RecordFunction &record) {
    Collectives::settle();
    ebbtide::Operands operands{c10::kCPU};
    operands.add_inputs(record);
    outermost = &record;
    op_is_open = !operands.accesses.empty() || !operands.elsewhere;
    if (op_is_open)
        ebb_op_begin(record.name(), operands.accesses.data(), operands.accesses.size());
}

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction &record) {
    if (record.isAsync() || at::in_parallel_region())
        return nullptr;
    if (!outermost && record.operator_name() && !Collectives::is_backend_thread())
        begin_outermost(record);
    Collectives::begin(record);
    return nullptr;
}

void on_end(const at::RecordFunction &record, at::ObserverContext *) {
    Collectives::end(record);
    if (outermost != &record)
        return;
    outermost = nullptr;
    if (op_is_open)
        ebb_op_end();
}

} // namespace

extern "C" EBB_API void ebb_torch_install() {
    static auto *const allocator = new Allocator; // tensors outlive static destructors
    c10::SetCPUAllocator(allocator, 1);
    at::addGlobalCallback(at::RecordFunctionCallback(on_begin, on_end)
                              .needsInputs(true)
                              .needsOutputs(true)
                              .scopes({at::RecordScope::FUNCTION}));
}
