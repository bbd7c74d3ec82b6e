// Remembers the code addresses from which torch dispatches view operators, so that their calls can
// be skipped without reading their arguments. Each operator's function in at::_ops has its own copy
// of the dispatcher's fast path, so the calling address identifies the operator.
#ifndef EBBTIDE_TORCH_VIEW_OPERATOR_CACHE_H
#define EBBTIDE_TORCH_VIEW_OPERATOR_CACHE_H

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace ebbtide {

// One for each thread.
class ViewOperatorCache {
    static constexpr size_t SLOTS = 256, MAX_COUNT = SLOTS / 2;

    struct Slot {
        const void *site;
        bool only_views;
    };
    std::array<Slot, SLOTS> slots{};
    size_t count = 0;

    size_t slot_index(const void *site) const {
        size_t index = reinterpret_cast<uintptr_t>(site) * UINT64_C(0x9e3779b97f4a7c15) >> 56;
        while (slots[index].site && slots[index].site != site)
            index = (index + 1) % SLOTS;
        return index;
    }

  public:
    bool has(const void *site) const {
        return slots[slot_index(site)].only_views;
    }

    // A view operator has come from here. So may any other, if this is the path for boxed calls.
    void learn(const void *site) {
        Slot &slot = slots[slot_index(site)];
        if (!site || slot.site || count == MAX_COUNT)
            return;
        Dl_info code;
        const bool named = dladdr(site, &code) && code.dli_sname;
        slot = {site, named && std::strncmp(code.dli_sname, "_ZN2at4_ops", 11) == 0};
        count++;
    }
};

} // namespace ebbtide

#endif
