// Installs ebbtide in PyTorch: the observer of operators and, if CPU memory is recorded or
// budgeted, a CPU allocator that calls the C API.
#include "gloo_threads.h"
#include "operator_observer.h"
#include "replay_scope.h"

#include <c10/core/CPUAllocator.h>

#include <cstdlib>

// Declared here, since its header would triple the compile time.
namespace at {
C10_IMPORT bool in_parallel_region();
}

namespace {

void free_block(void *block) {
    if (!block)
        return;
    if (!ebbtide::current_replay())
        c10::profiledCPUMemoryReporter().Delete(block);
    ebb_free(block);
}

// The scratch memory of an operator's worker threads comes in a different order every time, so no
// plan could place it. It comes from malloc, and ebb_free recognises it by its address. Nor does
// the host's plan know of a GPU's replays.
bool from_library(const ebbtide::ReplayScope *replay) {
    return !at::in_parallel_region() &&
           (replay ? replay->device.is_cpu() : !ebbtide::is_in_cpu_collective());
}

void *allocate_block(size_t size_bytes, const ebbtide::ReplayScope *replay) {
    if (from_library(replay))
        return ebb_alloc(size_bytes);
    void *block = nullptr;
    return posix_memalign(&block, EBB_ALIGNMENT, size_bytes) == 0 ? block : nullptr;
}

struct Allocator final : c10::Allocator {
    c10::DataPtr allocate(size_t size_bytes) override {
        const ebbtide::ReplayScope *replay = ebbtide::current_replay();
        void *block = size_bytes ? allocate_block(size_bytes, replay) : nullptr;
        if (size_bytes && !block) {
            c10::profiledCPUMemoryReporter().OutOfMemory(size_bytes);
            TORCH_CHECK_WITH(OutOfMemoryError, false, "ebbtide: out of memory: ",
                             from_library(replay) ? ebb_alloc_error() : "malloc failed",
                             " (tried to allocate ", size_bytes, " bytes)");
        }
        if (!replay)
            c10::profiledCPUMemoryReporter().New(block, size_bytes);
        return {block, block, &free_block, c10::Device(c10::DeviceType::CPU)};
    }

    c10::DeleterFnPtr raw_deleter() const override {
        return &free_block;
    }

    void copy_data(void *to, const void *from, size_t size_bytes) const override {
        default_copy_data(to, from, size_bytes);
    }
};

} // namespace

// `memories` is the result of ebb_active_memories. Returns 0 if this Python is not supported.
extern "C" EBB_API int ebb_torch_install(int memories) {
    static auto *const allocator = new Allocator; // tensors outlive static destructors
    const bool on_host = memories & EBB_FOR_HOST;
    if (!ebbtide::observe_operators(on_host))
        return false;
    if (on_host) {
        ebbtide::watch_gloo_threads();
        c10::SetCPUAllocator(allocator, 1);
    }
    return true;
}
