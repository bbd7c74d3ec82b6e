/* An exact search that decides whether a placement problem fits under a ceiling (a maximum
 * height). */
#ifndef EBB_TOOL_PLACE_EXACT_SEARCH_H
#define EBB_TOOL_PLACE_EXACT_SEARCH_H

#include "tool/place/exact_instance.h"
#include "tool/place/greedy_pass.h"

enum { EBB_EXACT_ITEMS = 4096 }; /* with more items the result is EBB_UNDECIDED */

typedef enum { EBB_UNDECIDED, EBB_FITS, EBB_CANNOT_FIT } ebb_fit_result;

/* One try at a ceiling. Its outcome depends on these fields alone, unless the cutoff ends it. */
typedef struct {
    uint64_t ceiling_bytes;
    uint64_t work_scale;   /* at 1, the work limit allows a few descents */
    uint64_t heuristic_id; /* selects the branching order */
    uint64_t random;
    const ebb_cutoff *cutoff;
    uint64_t max_work, work; /* allowed, and done so far; a unit takes a nanosecond or two */
} ebb_attempt;

static inline bool ebb_attempt_is_cut_off(const ebb_attempt *attempt, size_t iteration) {
    return attempt->work > attempt->max_work ||
           ebb_is_cut_off(attempt->cutoff, attempt->ceiling_bytes, iteration);
}

/* Fills in the offsets if it fits. Every item must have a size and a span. The margins may be
 * NULL. */
ebb_fit_result ebb_solve_exact(const ebb_packing *packing, const ebb_margins *margins,
                               ebb_attempt *attempt, uint64_t *offsets_bytes);

#endif
