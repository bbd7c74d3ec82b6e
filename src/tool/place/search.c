/* The `search` placement strategy, which can be stopped at any time. Greedy passes give a first
 * placement in about O(n log n). An exact search then lowers it, on the whole problem or on parts
 * of it, until it meets the lower bound or the budget, or stops improving. */
#include "tool/place/greedy_portfolio.h"
#include "tool/place/refine_by_exact_search.h"

static uint64_t place(const ebb_packing *packing, const ebb_effort *effort,
                      uint64_t *offsets_bytes) {
    ebb_reduced_problem problem = ebb_reduced_problem_new(packing);
    ebb_place_greedily(&problem, effort);
    if (!effort->greedy_only)
        ebb_refine(&problem, effort);
    ebb_reduced_problem_offsets(&problem, packing, offsets_bytes);
    ebb_reduced_problem_free(&problem);
    return ebb_packing_height_bytes(packing, offsets_bytes);
}

const ebb_placer ebb_placer_search = {"search", place};
