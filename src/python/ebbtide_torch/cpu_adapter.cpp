// PyTorch as a client of the C API: its CPU allocator, and the observer of its operators.
#include "operator_observer.h"

#include <c10/core/CPUAllocator.h>

#include <cstdlib>

// Its header would treble the time to compile.
namespace at {
C10_IMPORT bool in_parallel_region();
}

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
    if (!at::in_parallel_region() && !ebbtide::is_in_host_collective())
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

} // namespace

// `memories` are ebb_active_memories'. Returns whether it could be done.
extern "C" EBB_API int ebb_torch_install(int memories) {
    static auto *const allocator = new Allocator; // tensors outlive static destructors
    const bool on_host = memories & EBB_FOR_HOST;
    if (!ebbtide::observe_operators(on_host))
        return false;
    if (on_host)
        c10::SetCPUAllocator(allocator, 1);
    return true;
}
