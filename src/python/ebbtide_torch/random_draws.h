// Detects operators that draw from one device's random generators at the same time. It is then not
// known which numbers each got, so neither can be replayed.
#ifndef EBBTIDE_TORCH_RANDOM_DRAWS_H
#define EBBTIDE_TORCH_RANDOM_DRAWS_H

#include <c10/core/Device.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace ebbtide {

// One operator's, from its beginning to its end.
class RandomDraw {
    struct Counts {
        std::atomic<uint64_t> begun, ended;
    };
    static inline std::array<Counts, 17> by_device; // the CPU first; further GPUs share entries

    Counts *counts = nullptr;
    uint64_t number = 0;
    bool alone = true;

  public:
    void begin(c10::Device device) {
        const size_t gpu = static_cast<size_t>(device.index()) % (by_device.size() - 1);
        counts = &by_device[device.is_cpu() ? 0 : 1 + gpu];
        number = counts->begun++;
        alone = counts->ended == number;
    }

    // Returns whether no other has overlapped it.
    bool end() const {
        if (!counts)
            return true;
        const bool still_alone = alone && counts->begun == number + 1;
        counts->ended++;
        return still_alone;
    }

    // The other threads' operators will never end.
    static void reset_in_child() {
        for (Counts &counts : by_device)
            counts.ended = counts.begun.load();
    }
};

} // namespace ebbtide

#endif
