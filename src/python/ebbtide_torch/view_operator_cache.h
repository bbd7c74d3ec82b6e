// The places in torch's code from which view operators are dispatched. Each operator's function in
// at::_ops has a copy of the dispatcher's fast path, so the address that calls us names the
// operator.
#ifndef EBBTIDE_TORCH_VIEW_OPERATOR_CACHE_H
#define EBBTIDE_TORCH_VIEW_OPERATOR_CACHE_H

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace ebbtide {

// One for each thread.
class ViewSites {
    static constexpr size_t SLOTS = 256, MOST = SLOTS / 2;

    struct Slot {
        const void *site;
        bool only_views;
    };
    std::array<Slot, SLOTS> slots{};
    size_t count = 0;

    size_t place_of(const void *site) const {
        size_t place = reinterpret_cast<uintptr_t>(site) * UINT64_C(0x9e3779b97f4a7c15) >> 56;
        while (slots[place].site && slots[place].site != site)
            place = (place + 1) % SLOTS;
        return place;
    }

  public:
    bool has(const void *site) const {
        return slots[place_of(site)].only_views;
    }

    // A view operator has come from here. So may any other, if this is the path for boxed calls.
    void learn(const void *site) {
        Slot &slot = slots[place_of(site)];
        if (!site || slot.site || count == MOST)
            return;
        Dl_info code;
        const bool named = dladdr(site, &code) && code.dli_sname;
        slot = {site, named && std::strncmp(code.dli_sname, "_ZN2at4_ops", 11) == 0};
        count++;
    }
};

} // namespace ebbtide

#endif
