/* A packing that is small enough for the exact search, with its conflicts listed. */
#ifndef EBB_TOOL_PLACE_EXACT_INSTANCE_H
#define EBB_TOOL_PLACE_EXACT_INSTANCE_H

#include "tool/place/reduced_problem.h"

/* The room that an item must leave under itself and under the ceiling. */
typedef struct {
    uint64_t below_bytes, above_bytes;
} ebb_margins;

/* Its memory is quadratic. */
typedef struct {
    ebb_packing packing; /* reduced */
    ebb_margins *margins;
    size_t words;         /* of a set of items */
    uint64_t *present;    /* a tree of sets over time, whose leaves begin at the length */
    uint64_t *neighbours; /* a set for each item */
} ebb_exact_instance;

/* Every item must have a size and a span. The margins may be NULL. */
ebb_exact_instance ebb_exact_instance_new(const ebb_packing *packing, const ebb_margins *margins);
void ebb_exact_instance_free(ebb_exact_instance *puzzle);

static inline const uint64_t *ebb_items_present_at(const ebb_exact_instance *puzzle,
                                                   uint32_t moment) {
    return puzzle->present + ((size_t)puzzle->packing.length + moment) * puzzle->words;
}

static inline const uint64_t *ebb_item_conflicts(const ebb_exact_instance *puzzle, uint32_t item) {
    return puzzle->neighbours + item * puzzle->words;
}

#endif
