// The base class of ebbtide's CUDA allocators, which forwards every call to torch's caching
// allocator. The defaults of torch's interface throw or do nothing, so every virtual function is
// overridden.
#ifndef EBBTIDE_TORCH_CUDA_FORWARDING_ALLOCATOR_H
#define EBBTIDE_TORCH_CUDA_FORWARDING_ALLOCATOR_H

#include "cuda_allocator_versions.h"

namespace ebbtide {

struct ForwardingAllocator : VersionedAllocator {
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
    bool isHistoryEnabled() override {
        return native->isHistoryEnabled();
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
};

} // namespace ebbtide

#endif
