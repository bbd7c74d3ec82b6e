/* Counts and sums by key, for the tables of a profile. */
#ifndef EBB_TOOL_REPORT_PROFILE_TOTALS_BY_KEY_H
#define EBB_TOOL_REPORT_PROFILE_TOTALS_BY_KEY_H

#include "base/alloc.h"
#include "base/hash_map.h"

typedef struct {
    uint64_t key, count, total;
    uint64_t bytes; /* summed beside the total, which alone gives the order */
} ebb_tally;

/* All zeros is empty. */
typedef struct {
    EBB_VEC(ebb_tally) rows;
    ebb_map by_key;
    ebb_tally all; /* the sum of every row, kept or not; its key is their number */
} ebb_tallies;

void ebb_count_in(ebb_tallies *t, uint64_t key, uint64_t amount, uint64_t bytes);

/* Ends the counting and keeps the largest totals, falling. Release with free(t->rows.at). */
void ebb_keep_top(ebb_tallies *t, size_t most);

static inline double ebb_percent(uint64_t part, uint64_t whole) {
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

#endif
