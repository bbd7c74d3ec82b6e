// The base class of ebbtide's CUDA allocators, which forwards every call to torch's caching
// allocator. The defaults of torch's interface throw or do nothing, so every virtual function is
// overridden.
#ifndef EBBTIDE_TORCH_CUDA_FORWARDING_ALLOCATOR_H
#define EBBTIDE_TORCH_CUDA_FORWARDING_ALLOCATOR_H

#include <c10/cuda/CUDACachingAllocator.h>

namespace ebbtide {

namespace caching = c10::cuda::CUDACachingAllocator;
using c10::DeviceIndex;
using c10::MempoolId_t;

struct ForwardingAllocator : caching::CUDAAllocator {
    caching::CUDAAllocator *const native = caching::get();

    // Whether ebbtide allocated the block, so that torch's allocator does not know it.
    virtual bool is_ebbtide_block(const void * /*address*/) const {
        return false;
    }

    c10::DataPtr allocate(size_t size_bytes) override {
        return native->allocate(size_bytes);
    }
    c10::DeleterFnPtr raw_deleter() const override {
        return native->raw_deleter();
    }
    void copy_data(void *to, const void *from, size_t size_bytes) const override {
        native->copy_data(to, from, size_bytes);
    }
    void *raw_alloc(size_t size_bytes) override {
        return native->raw_alloc(size_bytes);
    }
    void *raw_alloc_with_stream(size_t size_bytes, cudaStream_t stream) override {
        return native->raw_alloc_with_stream(size_bytes, stream);
    }
    void raw_delete(void *block) override {
        native->raw_delete(block);
    }
    void init(int device_count) override {
        native->init(device_count);
    }
    bool initialized() override {
        return native->initialized();
    }
    std::string name() override {
        return native->name();
    }
    void enable(bool value) override {
        native->enable(value);
    }
    bool isEnabled() const override {
        return native->isEnabled();
    }
    double getMemoryFraction(DeviceIndex device) override {
        return native->getMemoryFraction(device);
    }
    void setMemoryFraction(double fraction, DeviceIndex device) override {
        native->setMemoryFraction(fraction, device);
    }
    std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex device) override {
        return native->getExpandableSegmentSizes(device);
    }
    void emptyCache(MempoolId_t pool) override {
        native->emptyCache(pool);
    }
    void cacheInfo(DeviceIndex device, size_t *largest_bytes) override {
        native->cacheInfo(device, largest_bytes);
    }
    void *getBaseAllocation(void *block, size_t *size_bytes) override {
        return native->getBaseAllocation(block, size_bytes);
    }
    using caching::CUDAAllocator::recordStream;
    void recordStream(const c10::DataPtr &data, c10::cuda::CUDAStream stream) override {
        native->recordStream(data, stream);
    }

    caching::DeviceStats getDeviceStats(DeviceIndex device) override {
        return native->getDeviceStats(device);
    }
    void resetAccumulatedStats(DeviceIndex device) override {
        native->resetAccumulatedStats(device);
    }
    void resetPeakStats(DeviceIndex device) override {
        native->resetPeakStats(device);
    }
    caching::SnapshotInfo snapshot(MempoolId_t pool, bool with_traces) override {
        return native->snapshot(pool, with_traces);
    }
    bool isHistoryEnabled() override {
        return native->isHistoryEnabled();
    }
    void recordHistory(bool enabled, caching::CreateContextFn recorder, size_t most_entries,
                       caching::RecordContext when, bool clear,
                       const std::vector<std::string> &skipped) override {
        native->recordHistory(enabled, recorder, most_entries, when, clear, skipped);
    }
    void recordAnnotation(const std::vector<std::pair<std::string, std::string>> &items) override {
        native->recordAnnotation(items);
    }
    void pushCompileContext(std::string &context) override {
        native->pushCompileContext(context);
    }
    void popCompileContext() override {
        native->popCompileContext();
    }
    void setUserMetadata(const std::string &metadata) override {
        native->setUserMetadata(metadata);
    }
    std::string getUserMetadata() override {
        return native->getUserMetadata();
    }
    void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
        native->attachOutOfMemoryObserver(std::move(observer));
    }
    void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override {
        native->attachAllocatorTraceTracker(std::move(tracker));
    }

    void beginAllocateToPool(DeviceIndex device, MempoolId_t pool,
                             std::function<bool(cudaStream_t)> filter) override {
        native->beginAllocateToPool(device, pool, std::move(filter));
    }
    void endAllocateToPool(DeviceIndex device, MempoolId_t pool) override {
        native->endAllocateToPool(device, pool);
    }
    void releasePool(DeviceIndex device, MempoolId_t pool) override {
        native->releasePool(device, pool);
    }
    int getPoolUseCount(DeviceIndex device, MempoolId_t pool) override {
        return native->getPoolUseCount(device, pool);
    }
    void createOrIncrefPool(DeviceIndex device, MempoolId_t pool,
                            std::shared_ptr<caching::CUDAAllocator> source) override {
        native->createOrIncrefPool(device, pool, std::move(source));
    }
    void setUseOnOOM(DeviceIndex device, MempoolId_t pool, bool use) override {
        native->setUseOnOOM(device, pool, use);
    }
    void setNoSplit(DeviceIndex device, MempoolId_t pool) override {
        native->setNoSplit(device, pool);
    }
    bool checkPoolLiveAllocations(DeviceIndex device, MempoolId_t pool,
                                  const std::unordered_set<void *> &expected) override {
        return native->checkPoolLiveAllocations(device, pool, expected);
    }
    std::shared_ptr<caching::AllocatorState> getCheckpointState(DeviceIndex device,
                                                                MempoolId_t pool) override {
        return native->getCheckpointState(device, pool);
    }
    caching::CheckpointDelta
    setCheckpointPoolState(DeviceIndex device,
                           std::shared_ptr<caching::AllocatorState> state) override {
        return native->setCheckpointPoolState(device, std::move(state));
    }

    caching::ShareableHandle shareIpcHandle(void *block) override {
        return native->shareIpcHandle(block);
    }
    std::shared_ptr<void> getIpcDevPtr(std::string handle) override {
        return native->getIpcDevPtr(std::move(handle));
    }
    void enablePeerAccess(DeviceIndex device, DeviceIndex peer) override {
        native->enablePeerAccess(device, peer);
    }
    cudaError_t memcpyAsync(void *to, int to_device, const void *from, int from_device,
                            size_t size_bytes, cudaStream_t stream, bool as_peers) override {
        return native->memcpyAsync(to, to_device, from, from_device, size_bytes, stream, as_peers);
    }

    // These came after torch 2.11. build.py defines HAS_name for each that the headers declare.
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
