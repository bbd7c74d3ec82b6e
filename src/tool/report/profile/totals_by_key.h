/* Counts and sums grouped by an integer key, for tables of the largest items. */
#ifndef EBB_TOOL_REPORT_PROFILE_TOTALS_BY_KEY_H
#define EBB_TOOL_REPORT_PROFILE_TOTALS_BY_KEY_H

#include "base/alloc.h"
#include "base/hash_map.h"

typedef struct {
    uint64_t key, count, total;
    uint64_t bytes; /* a second sum, which does not affect the order */
} ebb_total;

/* All zeros is empty. */
typedef struct {
    EBB_VEC(ebb_total) rows;
    ebb_map by_key;
    ebb_total all; /* the sum of all rows, kept or not; its key is the number of rows */
} ebb_totals;

void ebb_totals_add(ebb_totals *t, uint64_t key, uint64_t amount, uint64_t bytes);

/* Ends the counting and keeps the largest totals, in descending order. Release with
 * free(t->rows.at). */
void ebb_totals_keep_top(ebb_totals *t, size_t most);

static inline double ebb_percent(uint64_t part, uint64_t whole) {
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

#endif
