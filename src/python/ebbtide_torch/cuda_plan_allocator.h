// The allocator of a process that runs under a plan or a budget. ebbtide serves what it can, and
// torch's own allocator the rest: private pools and captured graphs.
#ifndef EBBTIDE_TORCH_CUDA_PLAN_ALLOCATOR_H
#define EBBTIDE_TORCH_CUDA_PLAN_ALLOCATOR_H

#include "cuda_allocator_stats.h"
#include "cuda_forwarding_allocator.h"
#include "cuda_streams.h"

#include <algorithm>
#include <deque>
#include <mutex>

namespace ebbtide {

class Server final : public Forwarder {
    struct Diversion {
        DeviceIndex device;
        MempoolId_t pool;
        std::function<bool(cudaStream_t)> applies;
    };

    struct Account {
        explicit Account(DeviceIndex device) : device(device), ledger(device) {}

        const DeviceIndex device;
        Ledger ledger;                                   // under the mutex
        std::atomic<bool> served{false};                 // ebbtide has taken the device on
        std::atomic<uint64_t> allowed_bytes{UINT64_MAX}; // by set_per_process_memory_fraction
    };

    static inline Server *only = nullptr;

    const bool recording;

    // Never held in a call to torch's allocator, which can free blocks under its own lock.
    std::mutex mutex;
    std::deque<Account> accounts; // by device; fixed by init
    std::vector<Diversion> diversions;
    std::atomic<bool> any_diversions{false};
    std::vector<caching::OutOfMemoryObserver> observers;
    c10::DeleterFnPtr native_deleter = nullptr;

    // One deleter for both kinds of block: CUDA graph trees, and raw_deallocate, expect every
    // storage's to be raw_deleter().
    static void release(void *block) {
        only->raw_delete(block);
    }

    void adopt(c10::DataPtr &data) const {
        (void)data.compare_exchange_deleter(native_deleter, &release);
    }

    bool is_ours(const void *address) const override {
        return ebb_cuda_find(address, nullptr) != 0;
    }

    bool serves(DeviceIndex device) const {
        return device >= 0 && static_cast<size_t>(device) < accounts.size() &&
               accounts[device].served;
    }

    void settle() {
        for (Account &account : accounts) {
            if (!account.served)
                continue;
            const caching::DeviceStats stats = native->getDeviceStats(account.device);
            const std::lock_guard lock(mutex);
            account.ledger.absorb(stats);
            account.ledger.read_usage();
        }
    }

    bool is_diverted(DeviceIndex device, cudaStream_t stream) {
        if (!any_diversions)
            return false;
        const std::lock_guard lock(mutex);
        return std::any_of(diversions.begin(), diversions.end(), [&](const Diversion &to) {
            return to.device == device && to.applies(stream);
        });
    }

    void count(DeviceIndex device, void *block, size_t size_bytes, int64_t sign) {
        std::unique_lock lock(mutex);
        Ledger &ledger = accounts[device].ledger;
        ledger.count(size_bytes, sign);
        const size_t allocated = ledger.total_allocated_bytes();
        const size_t reserved = ledger.total_reserved_bytes();
        lock.unlock();
        c10::reportMemoryUsageToProfiler(block, sign * Ledger::rounded(size_bytes), allocated,
                                         reserved, {c10::kCUDA, device});
    }

    ebb_cuda_usage usage_within_fraction(DeviceIndex device) const {
        ebb_cuda_usage usage;
        ebb_cuda_get_usage_on(device, &usage);
        usage.limit_bytes = std::min<uint64_t>(usage.limit_bytes, accounts[device].allowed_bytes);
        return usage;
    }

    void read_fraction(DeviceIndex device) {
        const double fraction = native->getMemoryFraction(device);
        const auto total_bytes = static_cast<double>(getMemoryInfo(device).second);
        accounts[device].allowed_bytes =
            fraction < 1 ? static_cast<uint64_t>(fraction * total_bytes) : UINT64_MAX;
    }

    uint64_t reserved_bytes(DeviceIndex device) {
        return usage_within_fraction(device).reserved_bytes +
               native->getDeviceStats(device).reserved_bytes[0].current;
    }

    // As in torch, the fraction bounds what is reserved. Only a budget makes blocks move out.
    ebb_cuda_answer ask(DeviceIndex device, size_t size_bytes, cudaStream_t stream, void **block) {
        const ebb_cuda_answer answer = ebb_cuda_alloc(device, size_bytes, stream, block);
        if (answer != EBB_CUDA_DECLINED && !accounts[device].served) {
            accounts[device].served = true;
            read_fraction(device);
            settle();
        }
        if (answer != EBB_CUDA_SERVED || accounts[device].allowed_bytes == UINT64_MAX ||
            fits_fraction(device))
            return answer;
        ebb_cuda_free(*block);
        ebb_cuda_trim();
        return EBB_CUDA_EXHAUSTED;
    }

    // Pages that hold no block do not count.
    bool fits_fraction(DeviceIndex device) {
        if (reserved_bytes(device) > accounts[device].allowed_bytes)
            ebb_cuda_trim();
        return reserved_bytes(device) <= accounts[device].allowed_bytes;
    }

    // Dead graphs and pools keep their memory until asked.
    bool native_gave_back(DeviceIndex device) {
        const uint64_t before = reserved_bytes(device);
        native->emptyCache();
        settle();
        return reserved_bytes(device) < before;
    }

    [[noreturn]] void fail(DeviceIndex device, size_t size_bytes) {
        using c10::CachingAllocator::format_size;
        const ebb_cuda_usage usage = usage_within_fraction(device);
        const auto [free_bytes, total_bytes] = getMemoryInfo(device);
        std::unique_lock lock(mutex);
        Ledger &ledger = accounts[device].ledger;
        ledger.count_failure();
        const size_t allocated = ledger.total_allocated_bytes();
        const auto to_tell = observers;
        lock.unlock();
        c10::reportOutOfMemoryToProfiler(size_bytes, allocated, usage.reserved_bytes,
                                         {c10::kCUDA, device});
        for (const auto &observer : to_tell)
            observer(device, size_bytes, usage.limit_bytes, free_bytes);
        // Libraries that retry with a smaller batch look for the first four words.
        TORCH_CHECK_WITH(OutOfMemoryError, false, "CUDA out of memory. Tried to allocate ",
                         format_size(size_bytes), ". ebbtide's limit on GPU ", int{device}, " is ",
                         format_size(usage.limit_bytes), ", of which ",
                         format_size(usage.reserved_bytes), " is reserved. The GPU has ",
                         format_size(free_bytes), " free of ", format_size(total_bytes), ".");
    }

    // Null if the request is for torch's allocator.
    void *serve(DeviceIndex device, size_t size_bytes, cudaStream_t stream) {
        if (!size_bytes || forked || accounts.empty() || !native->isEnabled() ||
            is_diverted(device, stream))
            return nullptr;
        void *block = nullptr;
        ebb_cuda_answer answer = ask(device, size_bytes, stream, &block);
        if (answer == EBB_CUDA_EXHAUSTED && native_gave_back(device))
            answer = ask(device, size_bytes, stream, &block);
        if (answer == EBB_CUDA_DECLINED)
            return nullptr;
        if (answer == EBB_CUDA_EXHAUSTED)
            fail(device, size_bytes);
        block_born(block);
        count(device, block, size_bytes, 1);
        return block;
    }

  public:
    explicit Server(bool recording) : recording(recording) {
        only = this;
    }

    void init(int device_count) override {
        native->init(device_count);
        static std::once_flag once;
        std::call_once(once, [this, device_count] {
            for (int device = 0; device < device_count; device++)
                accounts.emplace_back(device);
            native_deleter = native->raw_deleter();
            observe_device_ops(current_stream, recording);
        });
    }

    c10::DataPtr allocate(size_t size_bytes) override {
        const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
        if (void *block = serve(stream.device_index(), size_bytes, stream))
            return {block, block, &release, stream.device()};
        c10::DataPtr data = native->allocate(size_bytes);
        adopt(data);
        settle();
        return data;
    }

    void *raw_alloc(size_t size_bytes) override {
        return raw_alloc_with_stream(size_bytes, c10::cuda::getCurrentCUDAStream());
    }

    void *raw_alloc_with_stream(size_t size_bytes, cudaStream_t stream) override {
        if (void *block = serve(c10::cuda::current_device(), size_bytes, stream))
            return block;
        void *block = native->raw_alloc_with_stream(size_bytes, stream);
        settle();
        return block;
    }

    c10::DeleterFnPtr raw_deleter() const override {
        return native->isEnabled() ? &release : native->raw_deleter();
    }

    void raw_delete(void *block) override {
        if (!block || forked)
            return;
        const int device = accounts.size() == 1 ? 0 : ebb_cuda_device_of(block);
        if (const size_t size_bytes = device < 0 ? 0 : ebb_cuda_free(block)) {
            count(static_cast<DeviceIndex>(device), block, size_bytes, -1);
        } else {
            native->raw_delete(block);
            settle();
        }
    }

    void recordStream(const c10::DataPtr &data, c10::cuda::CUDAStream stream) override {
        if (!data || data.get_deleter() != &release)
            return native->recordStream(data, stream);
        if (is_ours(data.get()))
            return use_on(data, stream);
        // torch ignores a block with another's deleter. With no context, this one frees nothing.
        native->recordStream({data.get(), nullptr, native_deleter, data.device()}, stream);
    }

    void setMemoryFraction(double fraction, DeviceIndex device) override {
        native->setMemoryFraction(fraction, device);
        if (serves(device))
            read_fraction(device);
    }

    void emptyCache(MempoolId_t pool) override {
        native->emptyCache(pool);
        if (pool == MempoolId_t{0, 0} && !forked)
            ebb_cuda_trim();
        settle();
    }

    // cuDNN tries no algorithm whose workspace is larger. Other blocks can be moved out to make
    // room, so the answer does not depend on them, and the choice stays close to the recording's.
    void cacheInfo(DeviceIndex device, size_t *largest_bytes) override {
        if (!serves(device))
            return native->cacheInfo(device, largest_bytes);
        const ebb_cuda_usage usage = usage_within_fraction(device);
        const uint64_t room_bytes = getMemoryInfo(device).first + usage.reserved_bytes;
        *largest_bytes = std::max<size_t>(*largest_bytes, std::min(usage.limit_bytes, room_bytes));
    }

    caching::DeviceStats getDeviceStats(DeviceIndex device) override {
        if (!serves(device))
            return native->getDeviceStats(device);
        settle();
        const std::lock_guard lock(mutex);
        return accounts[device].ledger.stats();
    }

    void resetAccumulatedStats(DeviceIndex device) override {
        native->resetAccumulatedStats(device);
        settle();
        const std::lock_guard lock(mutex);
        if (serves(device))
            accounts[device].ledger.reset_accumulated();
    }

    void resetPeakStats(DeviceIndex device) override {
        native->resetPeakStats(device);
        settle();
        const std::lock_guard lock(mutex);
        if (serves(device))
            accounts[device].ledger.reset_peaks();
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
        diversions.push_back({device, pool, std::move(filter)});
        any_diversions = true;
    }

    void endAllocateToPool(DeviceIndex device, MempoolId_t pool) override {
        native->endAllocateToPool(device, pool);
        const std::lock_guard lock(mutex);
        const auto ends = [&](const Diversion &to) {
            return to.device == device && to.pool == pool;
        };
        diversions.erase(std::remove_if(diversions.begin(), diversions.end(), ends),
                         diversions.end());
        any_diversions = !diversions.empty();
    }

    caching::CheckpointDelta
    setCheckpointPoolState(DeviceIndex device,
                           std::shared_ptr<caching::AllocatorState> state) override {
        caching::CheckpointDelta delta = native->setCheckpointPoolState(device, std::move(state));
        for (c10::DataPtr &data : delta.dataptrs_allocd)
            adopt(data);
        settle();
        return delta;
    }

#ifdef HAS_allocateWithAddress
    c10::DataPtr allocateWithAddress(size_t size_bytes, void *address) override {
        c10::DataPtr data = native->allocateWithAddress(size_bytes, address);
        adopt(data);
        settle();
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
        TORCH_CHECK(!is_ours(block),
                    "ebbtide: this CUDA tensor cannot be shared with another process, because its "
                    "memory is under a plan or a budget. Send a CPU copy, or allocate it inside "
                    "torch.cuda.use_mem_pool(torch.cuda.MemPool()).");
        return native->shareIpcHandle(block);
    }

    // Peer access extends to our blocks only if the interposer saw it granted.
    cudaError_t memcpyAsync(void *to, int to_device, const void *from, int from_device,
                            size_t size_bytes, cudaStream_t stream, bool as_peers) override {
        if (to_device != from_device && (is_ours(to) || is_ours(from)))
            return cudaMemcpyPeerAsync(to, to_device, from, from_device, size_bytes, stream);
        return native->memcpyAsync(to, to_device, from, from_device, size_bytes, stream, as_peers);
    }
};

} // namespace ebbtide

#endif
