/* With one span for each item and no rounding, any sweep through time reaches the peak load
 * exactly. Otherwise sweeps that start at the peak do best, since they waste nothing where memory
 * is tightest. */
#include "tool/place/stitch_order.h"

#include "base/radix_sort.h"
#include "tool/place/item_order.h"

typedef enum { AFTER_PEAK, BEFORE_PEAK, NEAR_PEAK, BY_INDEX, BY_KEYS } sweep;

static const struct {
    sweep sweep;
    bool layered; /* first what cannot be stitched, then what must return to its pages */
    bool eager;
    const char *keys;
} heuristics[EBB_STITCH_HEURISTICS] = {
    {NEAR_PEAK, false, false, NULL},   {BY_INDEX, false, false, NULL},
    {BY_KEYS, false, false, "W"},      {NEAR_PEAK, true, true, NULL},
    {BEFORE_PEAK, false, false, NULL}, {AFTER_PEAK, false, false, NULL},
    {BY_KEYS, false, false, "TZ"},     {BY_INDEX, false, true, NULL},
    {BY_KEYS, false, false, "TW"},     {BY_KEYS, true, true, "TZ"},
};

bool ebb_stitch_is_eager(unsigned heuristic) {
    return heuristics[heuristic].eager;
}

/* By how soon the sweep meets the item, and then the longest lived first. */
static uint64_t sweep_key(const ebb_packing *p, const ebb_pack_item *item, sweep kind,
                          uint64_t peak) {
    uint64_t length = p->length, after = length, before = length, absent = length;
    EBB_EACH_SPAN (span, p, item) {
        bool holds = span->from <= peak && peak < span->to;
        after = EBB_MIN(after, holds ? 0 : (span->from + length - peak) % length);
        before = EBB_MIN(before, holds ? 0 : (peak + 1 + length - span->to) % length);
        absent -= span->to - span->from;
    }
    uint64_t distance = kind == AFTER_PEAK    ? after
                        : kind == BEFORE_PEAK ? before
                                              : EBB_MIN(after, before);
    return distance << 32 | absent;
}

static uint32_t *order_by_sweep(const ebb_packing *p, sweep kind) {
    uint32_t count = (uint32_t)p->items.count, *order = EBB_NEW(uint32_t, count);
    uint32_t peak = kind == BY_INDEX ? 0 : ebb_packing_peak_time(p);
    ebb_keyed *keyed = EBB_NEW(ebb_keyed, count);
    for (uint32_t i = 0; i < count; i++)
        keyed[i] = (ebb_keyed){kind == BY_INDEX ? 0 : sweep_key(p, &p->items.at[i], kind, peak), i};
    ebb_sort_keyed(keyed, count);
    for (uint32_t i = 0; i < count; i++)
        order[i] = keyed[i].index;
    free(keyed);
    return order;
}

static int layer_of(const ebb_stitch_rules *rules, uint32_t index) {
    const ebb_pack_item *item = &rules->packing->items.at[index];
    if (!rules->allowed[index] || item->size_bytes <= rules->page_bytes)
        return 0;
    return item->span_count > 1 ? 1 : 2;
}

uint32_t *ebb_stitch_order(const ebb_stitch_rules *rules, unsigned heuristic) {
    const ebb_packing *p = rules->packing;
    uint32_t *order = heuristics[heuristic].sweep == BY_KEYS
                          ? ebb_order_items(p, heuristics[heuristic].keys)
                          : order_by_sweep(p, heuristics[heuristic].sweep);
    if (!heuristics[heuristic].layered)
        return order;
    uint32_t *layered = EBB_NEW(uint32_t, p->items.count), *next = layered;
    for (int layer = 0; layer < 3; layer++)
        for (size_t i = 0; i < p->items.count; i++)
            if (layer_of(rules, order[i]) == layer)
                *next++ = order[i];
    free(order);
    return layered;
}
