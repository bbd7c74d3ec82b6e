/* A packing reduced to what can conflict, and the best placement of it so far. */
#ifndef EBB_PLACE_PROBLEM_H
#define EBB_PLACE_PROBLEM_H

#include "place/place.h"

typedef struct {
    /* Its times are moments. Every item has a size and a span, and its spans rise and do not touch.
     */
    ebb_packing packing;
    uint64_t bound_bytes; /* no placement is lower */
    uint64_t height_bytes, *offsets_bytes;
} ebb_problem;

ebb_problem ebb_problem_new(const ebb_packing *whole);
void ebb_problem_free(ebb_problem *problem);

/* Fills in the offsets of the packing that it was made from, and returns their height. */
uint64_t ebb_problem_answer(const ebb_problem *problem, const ebb_packing *whole,
                            uint64_t *offsets_bytes);

#endif
