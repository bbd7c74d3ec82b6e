/* The input of the exact search: a small placement problem, with bit sets of the items present at
 * each moment and of each item's conflicts. */
#ifndef EBB_TOOL_PLACE_EXACT_INSTANCE_H
#define EBB_TOOL_PLACE_EXACT_INSTANCE_H

#include "tool/place/reduced_problem.h"

/* The room that an item must leave under itself and under the ceiling. */
typedef struct {
    uint64_t below_bytes, above_bytes;
} ebb_margins;

/* Takes memory quadratic in the number of items. */
typedef struct {
    ebb_packing packing; /* reduced */
    ebb_margins *margins;
    size_t words;         /* of a set of items */
    uint64_t *present;    /* a tree of sets over time, whose leaves begin at the length */
    uint64_t *neighbours; /* a set for each item */
} ebb_exact_instance;

/* Every item must have a size and a span. The margins may be NULL. */
ebb_exact_instance ebb_exact_instance_new(const ebb_packing *packing, const ebb_margins *margins);
void ebb_exact_instance_free(ebb_exact_instance *p);

static inline const uint64_t *ebb_items_present_at(const ebb_exact_instance *instance,
                                                   uint32_t moment) {
    return instance->present + ((size_t)instance->packing.length + moment) * instance->words;
}

static inline const uint64_t *ebb_item_conflicts(const ebb_exact_instance *instance,
                                                 uint32_t item) {
    return instance->neighbours + item * instance->words;
}

#endif
