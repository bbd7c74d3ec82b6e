/* Each nogood watches one false claim, and is looked at only when that comes true. Backtracking
 * only lowers items, so it needs no work here. */
#include "tool/place/nogoods.h"

enum { MAX_CLAIMS = 100000 }; /* a larger store costs more to watch than it saves */

typedef struct {
    uint32_t first, count; /* of the claims */
    int64_t least_bytes;
} watch;

typedef EBB_VEC(watch) watches;

struct ebb_nogoods {
    EBB_VEC(ebb_offset_bound) claims;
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
    free(n->claims.at);
    free(n);
}

void ebb_nogoods_add(ebb_nogoods *n, ebb_nogood added, ebb_offset_bound false_claim) {
    if (n->claims.count > MAX_CLAIMS) {
        n->claims.count = 0;
        for (size_t item = 0; item < n->item_count; item++)
            n->by_item[item].count = 0;
    }
    EBB_PUSH(n->by_item[false_claim.item],
             {(uint32_t)n->claims.count, (uint32_t)added.count, false_claim.least_bytes});
    for (size_t i = 0; i < added.count; i++)
        EBB_PUSH(n->claims, added.at[i]);
}

ebb_nogood ebb_nogoods_find_violated(ebb_nogoods *n, uint32_t item, const int64_t *lows_bytes,
                                     uint64_t *work) {
    watches *list = &n->by_item[item];
    *work += list->count;
    for (size_t i = list->count; i--;) {
        watch w = list->at[i];
        if (lows_bytes[item] < w.least_bytes)
            continue;
        const ebb_offset_bound *first = n->claims.at + w.first, *claim = first;
        while (claim < first + w.count && lows_bytes[claim->item] >= claim->least_bytes)
            claim++;
        *work += 8 + (uint64_t)(claim - first);
        if (claim == first + w.count)
            return (ebb_nogood){first, w.count};
        list->at[i] = list->at[--list->count];
        EBB_PUSH(n->by_item[claim->item], {w.first, w.count, claim->least_bytes});
    }
    return (ebb_nogood){0};
}
