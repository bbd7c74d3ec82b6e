/* A set of address ranges, merged where they touch. NULL is empty; release with free. */
#ifndef EBB_TOOL_PLACE_RANGE_SET_H
#define EBB_TOOL_PLACE_RANGE_SET_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t low, high;
} ebb_range;

typedef struct {
    uint32_t count, capacity;
    ebb_range at[]; /* rising */
} ebb_ranges;

/* Returns false if the set held the range already. */
bool ebb_ranges_add(ebb_ranges **where, ebb_range added);

/* Adds every range of another set, in linear time. */
void ebb_ranges_unite(ebb_ranges **where, const ebb_ranges *other);

/* The first range of [from, end) that ends above the address. */
static inline const ebb_range *ebb_range_above(const ebb_range *from, const ebb_range *end,
                                               uint64_t address) {
    while (from < end) {
        const ebb_range *middle = from + (end - from) / 2;
        if (middle->high > address)
            end = middle;
        else
            from = middle + 1;
    }
    return from;
}

#endif
