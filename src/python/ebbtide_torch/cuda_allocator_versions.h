// The part of torch's CUDA allocator that differs between its releases, forwarded to torch's own
// allocator. With no macro this is for torch 2.11. versions.py reads the headers in use, and
// defines LACKS_name for what an older torch lacks and HAS_name for what a newer one adds.
#ifndef EBBTIDE_TORCH_CUDA_ALLOCATOR_VERSIONS_H
#define EBBTIDE_TORCH_CUDA_ALLOCATOR_VERSIONS_H

#include <c10/cuda/CUDACachingAllocator.h>

#ifdef LACKS_getMemoryInfo
#include <c10/cuda/CUDAGuard.h>
#endif

namespace ebbtide {

namespace caching = c10::cuda::CUDACachingAllocator;
using c10::DeviceIndex;
using MempoolId_t = decltype(caching::TraceEntry::mempool_); // its namespace changed in 2.9

struct AllocatorWithNative : caching::CUDAAllocator {
    caching::CUDAAllocator *const native = caching::get();

    // Whether ebbtide allocated the block, so that torch's allocator does not know it.
    virtual bool is_ebbtide_block(const void * /*address*/) const {
        return false;
    }
};

// Defines Class<Base>, which forwards `method` with whatever parameters this torch gives it.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EBB_FORWARD_ANY_FORM(Class, method)                                                        \
    template <typename Base, typename = decltype(&caching::CUDAAllocator::method)> struct Class;   \
    template <typename Base, typename Result, typename Owner, typename... Parameters>              \
    struct Class<Base, Result (Owner::*)(Parameters...)> : Base {                                  \
        Result method(Parameters... arguments) override {                                          \
            return this->native->method(std::forward<Parameters>(arguments)...);                   \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

EBB_FORWARD_ANY_FORM(WithSnapshot, snapshot);
EBB_FORWARD_ANY_FORM(WithHistory, recordHistory);
EBB_FORWARD_ANY_FORM(WithPools, createOrIncrefPool);
EBB_FORWARD_ANY_FORM(WithUseOnOom, setUseOnOOM);
#undef EBB_FORWARD_ANY_FORM

struct VersionedAllocator
    : WithSnapshot<WithHistory<WithPools<WithUseOnOom<AllocatorWithNative>>>> {
#ifdef LACKS_getMemoryInfo
    // The device's free and total bytes.
    static std::pair<size_t, size_t> getMemoryInfo(DeviceIndex device) {
        const c10::cuda::CUDAGuard on_device(device);
        std::pair<size_t, size_t> bytes;
        C10_CUDA_CHECK(cudaMemGetInfo(&bytes.first, &bytes.second));
        return bytes;
    }
#endif
#ifndef LACKS_getExpandableSegmentSizes
    std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex device) override {
        return native->getExpandableSegmentSizes(device);
    }
#endif
#ifndef LACKS_setUserMetadata
    void setUserMetadata(const std::string &metadata) override {
        native->setUserMetadata(metadata);
    }
    std::string getUserMetadata() override {
        return native->getUserMetadata();
    }
#endif
#ifndef LACKS_setNoSplit
    void setNoSplit(DeviceIndex device, MempoolId_t pool) override {
        native->setNoSplit(device, pool);
    }
#endif
#ifdef HAS_attachOomRejectionObserver
    void attachOomRejectionObserver(caching::OomRejectionObserver observer) override {
        native->attachOomRejectionObserver(std::move(observer));
    }
#endif
#ifdef HAS_markCaptureBegin
    void markCaptureBegin(DeviceIndex device) override {
        native->markCaptureBegin(device);
    }
    void markCaptureEnd(DeviceIndex device) override {
        native->markCaptureEnd(device);
    }
#endif
#ifdef HAS_isCaptureContext
    bool isCaptureContext(DeviceIndex device) override {
        return native->isCaptureContext(device);
    }
#endif
#ifdef HAS_supportsUserMetadata
    bool supportsUserMetadata() override {
        return native->supportsUserMetadata();
    }
#endif
#ifdef HAS_getContextForPointer
    std::shared_ptr<c10::GatheredContext> getContextForPointer(const void *block) override {
        return is_ebbtide_block(block) ? nullptr : native->getContextForPointer(block);
    }
#endif
#ifdef HAS_annotateMemory
    void annotateMemory(const void *block, const std::string &metadata) override {
        if (!is_ebbtide_block(block))
            native->annotateMemory(block, metadata);
    }
#endif
#ifdef HAS_allocation_stream_info
    std::optional<c10::AllocationStreamInfo>
    allocation_stream_info(const void *block) const override {
        return is_ebbtide_block(block) ? std::nullopt : native->allocation_stream_info(block);
    }
#endif
#ifdef HAS_allocateWithAddress
    c10::DataPtr allocateWithAddress(size_t size_bytes, void *address) override {
        return native->allocateWithAddress(size_bytes, address);
    }
#endif
#ifdef HAS_restoreExpandableSegment
    void restoreExpandableSegment(DeviceIndex device, cudaStream_t stream, MempoolId_t pool,
                                  bool small, size_t address, size_t reserved_bytes,
                                  size_t segment_bytes,
                                  caching::Expandable_Segments_Handle_Type handles,
                                  const std::vector<std::pair<size_t, size_t>> &mapped) override {
        native->restoreExpandableSegment(device, stream, pool, small, address, reserved_bytes,
                                         segment_bytes, handles, mapped);
    }
#endif
};

} // namespace ebbtide

#endif
