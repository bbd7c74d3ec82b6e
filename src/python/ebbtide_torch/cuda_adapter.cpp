// Installs ebbtide's CUDA allocator in PyTorch: one that only records, or one that follows a plan
// or a budget. Nothing here calls CUDA before torch has initialised it.
#include "cuda_plan_allocator.h"

#include <pthread.h>

namespace ebbtide {
namespace {

// For a process that is only recorded: torch's own allocator, with its events reported to ebbtide.
class RecordingAllocator final : public ForwardingAllocator {
    static void report(const caching::TraceEntry &entry) {
        if (forked || entry.mempool_ != MempoolId_t{0, 0})
            return;
        const auto *block = reinterpret_cast<const void *>(entry.addr_);
        switch (entry.action_) {
        case caching::TraceEntry::ALLOC:
            note_cuda_alloc(block);
            return ebb_cuda_note_alloc(entry.device_, block, entry.size_, entry.stream_);
        case caching::TraceEntry::FREE_REQUESTED:
            return ebb_cuda_note_free(block);
        case caching::TraceEntry::SEGMENT_ALLOC:
        case caching::TraceEntry::SEGMENT_MAP:
            return ebb_cuda_note_pool(entry.device_, static_cast<int64_t>(entry.size_));
        case caching::TraceEntry::SEGMENT_FREE:
        case caching::TraceEntry::SEGMENT_UNMAP:
            return ebb_cuda_note_pool(entry.device_, -static_cast<int64_t>(entry.size_));
        default:
            return;
        }
    }

  public:
    // A tracker that is attached any earlier is silently dropped.
    void init(int device_count) override {
        native->init(device_count);
        static std::once_flag once;
        std::call_once(once, [this] {
            native->attachAllocatorTraceTracker(report);
            observe_cuda_ops(current_stream, true);
        });
    }

    void recordStream(const c10::DataPtr &data, c10::cuda::CUDAStream stream) override {
        native->recordStream(data, stream);
        if (data && data.get_deleter() == native->raw_deleter())
            record_stream(data, stream);
    }

    caching::ShareableHandle shareIpcHandle(void *block) override {
        ebb_cuda_keep(block);
        return native->shareIpcHandle(block);
    }
};

ForwardingAllocator *installed = nullptr; // tensors outlive static destructors

} // namespace
} // namespace ebbtide

// `flags` is the result of ebb_cuda_attach.
extern "C" EBB_API void ebb_torch_cuda_install(unsigned flags) {
    using namespace ebbtide;
    if (flags & EBB_CUDA_RUNNING)
        installed = new PlanAllocator(flags & EBB_CUDA_RECORDING);
    else
        installed = new RecordingAllocator;
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    caching::allocator = installed;
    c10::SetAllocator(c10::kCUDA, installed, UINT8_MAX);
    if (installed->initialized()) // by a plug-in that torch loaded before this one
        installed->init(c10::cuda::device_count());
}

extern "C" EBB_API int ebb_torch_cuda_is_installed() {
    return ebbtide::caching::get() == ebbtide::installed;
}
