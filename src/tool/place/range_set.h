/* A sorted set of offset ranges, merged where they touch. NULL is empty; release with free. */
#ifndef EBB_TOOL_PLACE_RANGE_SET_H
#define EBB_TOOL_PLACE_RANGE_SET_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t low, high;
} ebb_offset_range;

typedef struct {
    uint32_t count, capacity;
    ebb_offset_range at[]; /* rising */
} ebb_range_set;

/* Returns false if the set held the range already. */
bool ebb_range_set_add(ebb_range_set **where, ebb_offset_range added);

/* Adds every range of another set, in linear time. */
void ebb_range_set_union(ebb_range_set **where, const ebb_range_set *other);

/* The first range of [from, end) that ends above the address. */
static inline const ebb_offset_range *
ebb_range_above(const ebb_offset_range *from, const ebb_offset_range *end, uint64_t address) {
    while (from < end) {
        const ebb_offset_range *middle = from + (end - from) / 2;
        if (middle->high > address)
            end = middle;
        else
            from = middle + 1;
    }
    return from;
}

#endif
