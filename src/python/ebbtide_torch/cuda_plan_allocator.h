// PyTorch's CUDA allocator in a process that runs under a plan or a budget. Blocks come from
// ebbtide, except those of private pools and captured graphs, which torch's own allocator keeps.
#ifndef EBBTIDE_TORCH_CUDA_PLAN_ALLOCATOR_H
#define EBBTIDE_TORCH_CUDA_PLAN_ALLOCATOR_H

#include "cuda_allocator_stats.h"
#include "cuda_forwarding_allocator.h"
#include "cuda_streams.h"
#include "replay_scope.h"

#include <algorithm>
#include <deque>
#include <mutex>

namespace ebbtide {

class PlanAllocator final : public ForwardingAllocator {
    struct PoolRedirect {
        DeviceIndex device;
        MempoolId_t pool;
        std::function<bool(cudaStream_t)> applies;
    };

    struct DeviceState {
        explicit DeviceState(DeviceIndex device) : device(device), totals(device) {}

        const DeviceIndex device;
        AllocatorStats totals;                           // under the mutex
        std::atomic<bool> managed{false};                // ebbtide allocates on this device
        std::atomic<uint64_t> allowed_bytes{UINT64_MAX}; // by set_per_process_memory_fraction
    };

    static inline PlanAllocator *instance = nullptr;

    const bool recording;

    // Never held in a call to torch's allocator, which can free blocks under its own lock.
    std::mutex mutex;
    std::deque<DeviceState> devices; // by device; fixed by init
    std::vector<PoolRedirect> pool_redirects;
    std::atomic<bool> any_pool_redirects{false};
    std::vector<caching::OutOfMemoryObserver> observers;
    c10::DeleterFnPtr native_deleter = nullptr;

    // One deleter for both kinds of block: CUDA graph trees, and raw_deallocate, expect every
    // storage's to be raw_deleter().
    static void free_block(void *block) {
        instance->raw_delete(block);
    }

    void replace_deleter(c10::DataPtr &data) const {
        (void)data.compare_exchange_deleter(native_deleter, &free_block);
    }

    bool is_ebbtide_block(const void *address) const override {
        return ebb_cuda_find(address, nullptr) != 0;
    }

    bool manages(DeviceIndex device) const {
        return device >= 0 && static_cast<size_t>(device) < devices.size() &&
               devices[device].managed;
    }

    void update_stats() {
        for (DeviceState &state : devices) {
            if (!state.managed)
                continue;
            const caching::DeviceStats stats = native->getDeviceStats(state.device);
            const std::lock_guard lock(mutex);
            state.totals.add_native_changes(stats);
            state.totals.read_usage();
        }
    }

    bool goes_to_private_pool(DeviceIndex device, cudaStream_t stream) {
        if (!any_pool_redirects)
            return false;
        const std::lock_guard lock(mutex);
        return std::any_of(
            pool_redirects.begin(), pool_redirects.end(),
            [&](const PoolRedirect &to) { return to.device == device && to.applies(stream); });
    }

    void count_block(DeviceIndex device, void *block, size_t size_bytes, int64_t sign) {
        std::unique_lock lock(mutex);
        AllocatorStats &totals = devices[device].totals;
        totals.count(size_bytes, sign);
        const size_t allocated = totals.total_allocated_bytes();
        const size_t reserved = totals.total_reserved_bytes();
        lock.unlock();
        c10::reportMemoryUsageToProfiler(block, sign * AllocatorStats::rounded(size_bytes),
                                         allocated, reserved, {c10::kCUDA, device});
    }

    ebb_cuda_usage usage_within_fraction(DeviceIndex device) const {
        ebb_cuda_usage usage;
        ebb_cuda_get_usage_on(device, &usage);
        usage.limit_bytes = std::min<uint64_t>(usage.limit_bytes, devices[device].allowed_bytes);
        return usage;
    }

    void read_fraction(DeviceIndex device) {
        const double fraction = native->getMemoryFraction(device);
        const auto total_bytes = static_cast<double>(getMemoryInfo(device).second);
        devices[device].allowed_bytes =
            fraction < 1 ? static_cast<uint64_t>(fraction * total_bytes) : UINT64_MAX;
    }

    uint64_t reserved_bytes(DeviceIndex device) {
        return usage_within_fraction(device).reserved_bytes +
               native->getDeviceStats(device).reserved_bytes[0].current;
    }

    // As in torch, the fraction bounds what is reserved. Only a budget makes blocks move out.
    ebb_cuda_answer try_allocate(DeviceIndex device, size_t size_bytes, cudaStream_t stream,
                                 void **block, const char **why) {
        const ebb_cuda_answer answer = ebb_cuda_alloc(device, size_bytes, stream, block);
        if (answer == EBB_CUDA_EXHAUSTED)
            *why = ebb_alloc_error();
        if (answer != EBB_CUDA_DECLINED && !devices[device].managed) {
            devices[device].managed = true;
            read_fraction(device);
            update_stats();
        }
        if (answer != EBB_CUDA_SERVED || devices[device].allowed_bytes == UINT64_MAX ||
            fits_fraction(device))
            return answer;
        ebb_cuda_free(*block);
        ebb_cuda_trim();
        *why = "the limit comes from set_per_process_memory_fraction";
        return EBB_CUDA_EXHAUSTED;
    }

    // Pages that hold no block do not count.
    bool fits_fraction(DeviceIndex device) {
        if (reserved_bytes(device) > devices[device].allowed_bytes)
            ebb_cuda_trim();
        return reserved_bytes(device) <= devices[device].allowed_bytes;
    }

    // Destroyed graphs and pools keep their memory until the cache is emptied. Returns whether any
    // was freed.
    bool free_native_cache(DeviceIndex device) {
        const uint64_t before = reserved_bytes(device);
        native->emptyCache();
        update_stats();
        return reserved_bytes(device) < before;
    }

    [[noreturn]] void throw_out_of_memory(DeviceIndex device, size_t size_bytes, const char *why) {
        using c10::CachingAllocator::format_size;
        const ebb_cuda_usage usage = usage_within_fraction(device);
        const auto [free_bytes, total_bytes] = getMemoryInfo(device);
        std::unique_lock lock(mutex);
        AllocatorStats &totals = devices[device].totals;
        totals.count_failure();
        const size_t allocated = totals.total_allocated_bytes();
        const auto to_notify = observers;
        lock.unlock();
        c10::reportOutOfMemoryToProfiler(size_bytes, allocated, usage.reserved_bytes,
                                         {c10::kCUDA, device});
        for (const auto &observer : to_notify)
            observer(device, size_bytes, usage.limit_bytes, free_bytes);
        // Libraries that retry with a smaller batch look for the first four words.
        TORCH_CHECK_WITH(OutOfMemoryError, false, "CUDA out of memory. Tried to allocate ",
                         format_size(size_bytes), ". ebbtide's limit on GPU ", int{device}, " is ",
                         format_size(usage.limit_bytes), ", of which ",
                         format_size(usage.reserved_bytes), " is reserved. The GPU has ",
                         format_size(free_bytes), " free of ", format_size(total_bytes),
                         ". ebbtide: ", why, ".");
    }

    // The block belongs to no pool or limit of torch's. The thread may be anywhere in torch's
    // allocator, so that is not called.
    static void *allocate_for_replay(ReplayScope &replay, DeviceIndex device, size_t size_bytes,
                                     cudaStream_t stream) {
        void *block = nullptr;
        TORCH_CHECK_WITH(OutOfMemoryError,
                         ebb_cuda_alloc(device, size_bytes, stream, &block) == EBB_CUDA_SERVED,
                         "the budget has no room for ", size_bytes, " more bytes");
        replay.gpu_blocks.push_back({block, size_bytes});
        replay.count_gpu_block = [](DeviceIndex device, const ReplayScope::Block &kept) {
            instance->count_block(device, kept.address, kept.size_bytes, 1);
        };
        return block;
    }

    // Returns false if the replay did not allocate it.
    static bool free_for_replay(ReplayScope &replay, void *block) {
        auto &blocks = replay.gpu_blocks;
        const auto same = [&](const ReplayScope::Block &other) { return other.address == block; };
        auto *const found = std::find_if(blocks.begin(), blocks.end(), same);
        if (found == blocks.end())
            return false;
        blocks.erase(found);
        ebb_cuda_free(block);
        return true;
    }

    // Null if the request is for torch's allocator.
    void *allocate_from_ebbtide(DeviceIndex device, size_t size_bytes, cudaStream_t stream) {
        if (ReplayScope *replay = current_replay(); replay && size_bytes)
            return allocate_for_replay(*replay, device, size_bytes, stream);
        if (!size_bytes || forked || devices.empty() || !native->isEnabled() ||
            goes_to_private_pool(device, stream))
            return nullptr;
        void *block = nullptr;
        const char *why = "";
        ebb_cuda_answer answer = try_allocate(device, size_bytes, stream, &block, &why);
        if (answer == EBB_CUDA_EXHAUSTED && free_native_cache(device))
            answer = try_allocate(device, size_bytes, stream, &block, &why);
        if (answer == EBB_CUDA_DECLINED)
            return nullptr;
        if (answer == EBB_CUDA_EXHAUSTED)
            throw_out_of_memory(device, size_bytes, why);
        note_cuda_alloc(block);
        count_block(device, block, size_bytes, 1);
        return block;
    }

  public:
    explicit PlanAllocator(bool recording) : recording(recording) {
        instance = this;
    }

    void init(int device_count) override {
        native->init(device_count);
        static std::once_flag once;
        std::call_once(once, [this, device_count] {
            for (int device = 0; device < device_count; device++)
                devices.emplace_back(device);
            native_deleter = native->raw_deleter();
            observe_cuda_ops(current_stream, recording);
        });
    }

    c10::DataPtr allocate(size_t size_bytes) override {
        const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
        if (void *block = allocate_from_ebbtide(stream.device_index(), size_bytes, stream))
            return {block, block, &free_block, stream.device()};
        if (current_replay())
            return {nullptr, nullptr, &free_block, stream.device()};
        c10::DataPtr data = native->allocate(size_bytes);
        replace_deleter(data);
        update_stats();
        return data;
    }

    void *raw_alloc(size_t size_bytes) override {
        return raw_alloc_with_stream(size_bytes, c10::cuda::getCurrentCUDAStream());
    }

    void *raw_alloc_with_stream(size_t size_bytes, cudaStream_t stream) override {
        if (void *block = allocate_from_ebbtide(c10::cuda::current_device(), size_bytes, stream))
            return block;
        void *block = native->raw_alloc_with_stream(size_bytes, stream);
        update_stats();
        return block;
    }

    c10::DeleterFnPtr raw_deleter() const override {
        return native->isEnabled() ? &free_block : native->raw_deleter();
    }

    void raw_delete(void *block) override {
        if (!block || forked)
            return;
        if (ReplayScope *replay = current_replay(); replay && free_for_replay(*replay, block))
            return;
        const int device = devices.size() == 1 ? 0 : ebb_cuda_device_of(block);
        if (const size_t size_bytes = device < 0 ? 0 : ebb_cuda_free(block)) {
            count_block(static_cast<DeviceIndex>(device), block, size_bytes, -1);
        } else {
            native->raw_delete(block);
            update_stats();
        }
    }

    void recordStream(const c10::DataPtr &data, c10::cuda::CUDAStream stream) override {
        if (!data || data.get_deleter() != &free_block)
            return native->recordStream(data, stream);
        if (is_ebbtide_block(data.get()))
            return record_stream(data, stream);
        // torch ignores a block that has another deleter. With no context, this one frees nothing.
        native->recordStream({data.get(), nullptr, native_deleter, data.device()}, stream);
    }

    void setMemoryFraction(double fraction, DeviceIndex device) override {
        native->setMemoryFraction(fraction, device);
        if (manages(device))
            read_fraction(device);
    }

    void emptyCache(MempoolId_t pool) override {
        native->emptyCache(pool);
        if (pool == MempoolId_t{0, 0} && !forked)
            ebb_cuda_trim();
        update_stats();
    }

    // cuDNN tries no algorithm whose workspace is larger. Other blocks can be moved out to make
    // room, so the answer does not depend on them, and the choice stays close to the recording's.
    void cacheInfo(DeviceIndex device, size_t *largest_bytes) override {
        if (!manages(device))
            return native->cacheInfo(device, largest_bytes);
        const ebb_cuda_usage usage = usage_within_fraction(device);
        const uint64_t room_bytes = getMemoryInfo(device).first + usage.reserved_bytes;
        *largest_bytes = std::max<size_t>(*largest_bytes, std::min(usage.limit_bytes, room_bytes));
    }

    caching::DeviceStats getDeviceStats(DeviceIndex device) override {
        if (!manages(device))
            return native->getDeviceStats(device);
        update_stats();
        const std::lock_guard lock(mutex);
        return devices[device].totals.stats();
    }

    void resetAccumulatedStats(DeviceIndex device) override {
        native->resetAccumulatedStats(device);
        update_stats();
        const std::lock_guard lock(mutex);
        if (manages(device))
            devices[device].totals.reset_accumulated();
    }

    void resetPeakStats(DeviceIndex device) override {
        native->resetPeakStats(device);
        update_stats();
        const std::lock_guard lock(mutex);
        if (manages(device))
            devices[device].totals.reset_peaks();
    }

    void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
        native->attachOutOfMemoryObserver(observer);
        const std::lock_guard lock(mutex);
        observers.push_back(std::move(observer));
    }

    void beginAllocateToPool(DeviceIndex device, MempoolId_t pool,
                             std::function<bool(cudaStream_t)> filter) override {
        native->beginAllocateToPool(device, pool, filter);
        const std::lock_guard lock(mutex);
        pool_redirects.push_back({device, pool, std::move(filter)});
        any_pool_redirects = true;
    }

    void endAllocateToPool(DeviceIndex device, MempoolId_t pool) override {
        native->endAllocateToPool(device, pool);
        const std::lock_guard lock(mutex);
        const auto ends = [&](const PoolRedirect &to) {
            return to.device == device && to.pool == pool;
        };
        pool_redirects.erase(std::remove_if(pool_redirects.begin(), pool_redirects.end(), ends),
                             pool_redirects.end());
        any_pool_redirects = !pool_redirects.empty();
    }

    caching::CheckpointDelta
    setCheckpointPoolState(DeviceIndex device,
                           std::shared_ptr<caching::AllocatorState> state) override {
        caching::CheckpointDelta delta = native->setCheckpointPoolState(device, std::move(state));
        for (c10::DataPtr &data : delta.dataptrs_allocd)
            replace_deleter(data);
        update_stats();
        return delta;
    }

#ifdef HAS_allocateWithAddress
    c10::DataPtr allocateWithAddress(size_t size_bytes, void *address) override {
        c10::DataPtr data = native->allocateWithAddress(size_bytes, address);
        replace_deleter(data);
        update_stats();
        return data;
    }
#endif

    void *getBaseAllocation(void *address, size_t *size_bytes) override {
        void *block = nullptr;
        const size_t found_bytes = ebb_cuda_find(address, &block);
        if (!found_bytes)
            return native->getBaseAllocation(address, size_bytes);
        if (size_bytes)
            *size_bytes = found_bytes;
        return block;
    }

    caching::ShareableHandle shareIpcHandle(void *block) override {
        TORCH_CHECK(!is_ebbtide_block(block),
                    "ebbtide: this CUDA tensor cannot be shared with another process, because its "
                    "memory is under a plan or a budget. Send a CPU copy, or allocate it inside "
                    "torch.cuda.use_mem_pool(torch.cuda.MemPool()).");
        return native->shareIpcHandle(block);
    }

    // Peer access extends to our blocks only if the interposer saw it granted.
    cudaError_t memcpyAsync(void *to, int to_device, const void *from, int from_device,
                            size_t size_bytes, cudaStream_t stream, bool as_peers) override {
        if (to_device != from_device && (is_ebbtide_block(to) || is_ebbtide_block(from)))
            return cudaMemcpyPeerAsync(to, to_device, from, from_device, size_bytes, stream);
        return native->memcpyAsync(to, to_device, from, from_device, size_bytes, stream, as_peers);
    }
};

} // namespace ebbtide

#endif
