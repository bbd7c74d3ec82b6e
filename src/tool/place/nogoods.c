/* As with watched literals, each nogood watches one unmet bound, and is examined only when that
 * comes to hold. Backtracking only lowers items, so it needs no work here. */
#include "tool/place/nogoods.h"

enum { MAX_BOUNDS = 100000 }; /* a larger store costs more to watch than it saves */

typedef struct {
    uint32_t first, count; /* its bounds */
    int64_t min_offset_bytes;
} watch;

typedef EBB_VEC(watch) watches;

struct ebb_nogoods {
    EBB_VEC(ebb_offset_bound) bounds;
    watches *by_item;
    size_t item_count;
};

ebb_nogoods *ebb_nogoods_new(size_t item_count) {
    ebb_nogoods *n = EBB_NEW(ebb_nogoods, 1);
    n->by_item = EBB_NEW(watches, item_count);
    n->item_count = item_count;
    return n;
}

void ebb_nogoods_free(ebb_nogoods *n) {
    for (size_t item = 0; item < n->item_count; item++)
        free(n->by_item[item].at);
    free(n->by_item);
    free(n->bounds.at);
    free(n);
}

void ebb_nogoods_add(ebb_nogoods *n, ebb_nogood added, ebb_offset_bound unmet_bound) {
    if (n->bounds.count > MAX_BOUNDS) {
        n->bounds.count = 0;
        for (size_t item = 0; item < n->item_count; item++)
            n->by_item[item].count = 0;
    }
    EBB_PUSH(n->by_item[unmet_bound.item],
             {(uint32_t)n->bounds.count, (uint32_t)added.count, unmet_bound.min_offset_bytes});
    for (size_t i = 0; i < added.count; i++)
        EBB_PUSH(n->bounds, added.at[i]);
}

ebb_nogood ebb_nogoods_find_violated(ebb_nogoods *n, uint32_t item, const int64_t *lows_bytes,
                                     uint64_t *work) {
    watches *list = &n->by_item[item];
    *work += list->count;
    for (size_t i = list->count; i--;) {
        watch w = list->at[i];
        if (lows_bytes[item] < w.min_offset_bytes)
            continue;
        const ebb_offset_bound *first = n->bounds.at + w.first, *bound = first;
        while (bound < first + w.count && lows_bytes[bound->item] >= bound->min_offset_bytes)
            bound++;
        *work += 8 + (uint64_t)(bound - first);
        if (bound == first + w.count)
            return (ebb_nogood){first, w.count};
        list->at[i] = list->at[--list->count];
        EBB_PUSH(n->by_item[bound->item], {w.first, w.count, bound->min_offset_bytes});
    }
    return (ebb_nogood){0};
}
