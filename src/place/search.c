/* The best of several greedy passes, SmartPool's among them. About O(n log n). */
#include "place/greedy.h"

static uint64_t place(const ebb_packing *packing, const ebb_effort *effort,
                      uint64_t *offsets_bytes) {
    ebb_problem problem = ebb_problem_new(packing);
    ebb_place_greedily(&problem, effort);
    uint64_t height_bytes = ebb_problem_answer(&problem, packing, offsets_bytes);
    ebb_problem_free(&problem);
    return height_bytes;
}

const ebb_placer ebb_placer_search = {"search", place};
