// Remembers the code addresses from which torch dispatches operators, so that a call can be skipped
// without reading its arguments. Each operator's function in at::_ops has its own copy of the
// dispatcher's fast path, so the calling address identifies the operator.
#ifndef EBBTIDE_TORCH_OPERATOR_SITE_CACHE_H
#define EBBTIDE_TORCH_OPERATOR_SITE_CACHE_H

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace ebbtide {

struct Operator;

// One for each thread.
class OperatorSiteCache {
    static constexpr size_t SLOTS = 1024, MAX_COUNT = SLOTS / 2;

    struct Slot {
        const void *site;
        const Operator *op;
    };
    std::array<Slot, SLOTS> slots{};
    size_t count = 0;

    size_t slot_index(const void *site) const {
        size_t index = reinterpret_cast<uintptr_t>(site) * UINT64_C(0x9e3779b97f4a7c15) >> 54;
        while (slots[index].site && slots[index].site != site)
            index = (index + 1) % SLOTS;
        return index;
    }

  public:
    // Null if it is not known.
    const Operator *find(const void *site) const {
        return slots[slot_index(site)].op;
    }

    // The operator has come from here. So may any other, if this is the path for boxed calls.
    void learn(const void *site, const Operator &op) {
        Slot &slot = slots[slot_index(site)];
        if (!site || slot.site || count == MAX_COUNT)
            return;
        Dl_info code;
        const bool named = dladdr(site, &code) && code.dli_sname;
        const bool is_own = named && std::strncmp(code.dli_sname, "_ZN2at4_ops", 11) == 0;
        slot = {site, is_own ? &op : nullptr};
        count++;
    }
};

} // namespace ebbtide

#endif
