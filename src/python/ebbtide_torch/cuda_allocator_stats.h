// The figures behind torch.cuda.memory_stats, for a device whose blocks come partly from ebbtide
// and partly from torch's own allocator. A peak is the peak of the sum, which neither could tell
// alone.
#ifndef EBBTIDE_TORCH_CUDA_ALLOCATOR_STATS_H
#define EBBTIDE_TORCH_CUDA_ALLOCATOR_STATS_H

#include "ebbtide/cuda.h"

#include <c10/core/CachingDeviceAllocator.h>

namespace ebbtide {

// Not thread-safe.
class AllocatorStats {
    using Stats = c10::CachingDeviceAllocator::DeviceStats;
    using Stat = c10::CachingAllocator::Stat;
    using StatArray = c10::CachingAllocator::StatArray;
    using StatType = c10::CachingAllocator::StatType;

    static constexpr std::array SUMMED{&Stats::allocation,      &Stats::active,
                                       &Stats::allocated_bytes, &Stats::active_bytes,
                                       &Stats::requested_bytes, &Stats::reserved_bytes};

    // As in torch, whose headers have them only from 2.10.
    static constexpr size_t UNIT_BYTES = 512, LARGEST_SMALL_BYTES = 1 << 20;

    int device;
    Stats sum;    // of the SUMMED fields
    Stats native; // as last seen
    int64_t reserved_bytes = 0, failures = 0;

    static void change(StatArray &stats, StatType pool, int64_t amount) {
        for (const StatType type : {StatType::AGGREGATE, pool}) {
            Stat &stat = stats[static_cast<size_t>(type)];
            if (amount > 0)
                stat.increase(amount);
            else
                stat.decrease(-amount);
        }
    }

    template <typename Visit> void each_stat(Visit visit) {
        for (const auto field : SUMMED) {
            for (Stat &stat : sum.*field)
                visit(stat);
        }
    }

  public:
    explicit AllocatorStats(int device) : device(device) {}

    static int64_t rounded(size_t size_bytes) {
        return (size_bytes + UNIT_BYTES - 1) / UNIT_BYTES * UNIT_BYTES;
    }

    // `sign` is 1 for an allocation and -1 for a free.
    void count(size_t size_bytes, int64_t sign) {
        const StatType pool =
            size_bytes <= LARGEST_SMALL_BYTES ? StatType::SMALL_POOL : StatType::LARGE_POOL;
        change(sum.allocation, pool, sign);
        change(sum.active, pool, sign);
        change(sum.allocated_bytes, pool, sign * rounded(size_bytes));
        change(sum.active_bytes, pool, sign * rounded(size_bytes));
        change(sum.requested_bytes, pool, sign * static_cast<int64_t>(size_bytes));
        read_usage();
    }

    void count_failure() {
        failures++;
    }

    void read_usage() {
        ebb_cuda_usage usage;
        ebb_cuda_get_usage_on(device, &usage);
        const auto now_bytes = static_cast<int64_t>(usage.reserved_bytes);
        change(sum.reserved_bytes, StatType::LARGE_POOL, now_bytes - reserved_bytes);
        reserved_bytes = now_bytes;
    }

    // Adds what torch's allocator has done since the last call.
    void add_native_changes(const Stats &now) {
        for (const auto field : SUMMED) {
            for (size_t type = 0; type < (now.*field).size(); type++) {
                const Stat &before = (native.*field)[type], &after = (now.*field)[type];
                const int64_t freed = std::max<int64_t>(after.freed - before.freed, 0);
                const int64_t added = after.current - before.current + freed;
                (sum.*field)[type].decrease(freed - std::min<int64_t>(added, 0));
                (sum.*field)[type].increase(std::max<int64_t>(added, 0));
            }
        }
        native = now;
    }

    void reset_accumulated() {
        each_stat([](Stat &stat) { stat.reset_accumulated(); });
        failures = 0;
    }

    void reset_peaks() {
        each_stat([](Stat &stat) { stat.reset_peak(); });
    }

    size_t total_allocated_bytes() const {
        return sum.allocated_bytes[0].current;
    }

    size_t total_reserved_bytes() const {
        return sum.reserved_bytes[0].current;
    }

    Stats stats() const {
        Stats all = native;
        for (const auto field : SUMMED)
            all.*field = sum.*field;
        all.num_ooms += failures;
        return all;
    }
};

} // namespace ebbtide

#endif
