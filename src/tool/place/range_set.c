#include "tool/place/range_set.h"

#include "base/alloc.h"
#include "base/numbers.h"

#include <string.h>

static ebb_range_set *reserve_one(ebb_range_set *set) {
    if (set && set->count < set->capacity)
        return set;
    uint32_t count = set ? set->count : 0, capacity = 2 * count + 1;
    set = ebb_realloc(set, sizeof *set + capacity * sizeof(ebb_offset_range));
    set->count = count;
    set->capacity = capacity;
    return set;
}

bool ebb_range_set_add(ebb_range_set **where, ebb_offset_range added) {
    ebb_range_set *set = *where ? *where : reserve_one(NULL);
    size_t first = 0;
    if (added.low)
        first = (size_t)(ebb_range_above(set->at, set->at + set->count, added.low - 1) - set->at);
    size_t end = first;
    while (end < set->count && set->at[end].low <= added.high)
        end++;
    if (end == first) {
        *where = set = reserve_one(set);
    } else if (set->at[first].low <= added.low && added.high <= set->at[first].high) {
        return false;
    } else {
        added.low = EBB_MIN(added.low, set->at[first].low);
        added.high = EBB_MAX(added.high, set->at[end - 1].high);
    }
    if (end != first + 1)
        memmove(&set->at[first + 1], &set->at[end], (set->count - end) * sizeof(ebb_offset_range));
    set->at[first] = added;
    set->count = (uint32_t)(set->count + 1 - (end - first));
    return true;
}

void ebb_range_set_union(ebb_range_set **where, const ebb_range_set *other) {
    if (!other)
        return;
    ebb_range_set *own = *where;
    uint32_t own_count = own ? own->count : 0, capacity = own_count + other->count;
    ebb_range_set *both = ebb_calloc(1, sizeof *both + capacity * sizeof(ebb_offset_range));
    both->capacity = capacity;
    for (uint32_t i = 0, k = 0; i + k < capacity;) {
        bool from_own = i < own_count && (k == other->count || own->at[i].low < other->at[k].low);
        ebb_offset_range next = from_own ? own->at[i++] : other->at[k++];
        if (both->count && next.low <= both->at[both->count - 1].high)
            both->at[both->count - 1].high = EBB_MAX(both->at[both->count - 1].high, next.high);
        else
            both->at[both->count++] = next;
    }
    free(own);
    *where = both;
}
