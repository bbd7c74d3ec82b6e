/* The idle gaps that a selection strategy chooses among.
 *
 * The first round is AutoSwap's: blocks of at least 1 MiB that are idle across the peak. With all
 * of those away the peak lies elsewhere, and the gaps across that one are the next round, and so
 * on. A strategy orders each round; a round is begun only when those before it are used up. */
#ifndef EBB_TOOL_EVICT_AUTOSWAP_CANDIDATES_H
#define EBB_TOOL_EVICT_AUTOSWAP_CANDIDATES_H

#include "tool/evict/load_tree.h"
#include "tool/plan/plan.h"

typedef struct {
    uint32_t block;
    ebb_gap ops;
    uint32_t pivot; /* the op in the gap that was its round's peak */
    uint64_t size_bytes;
    double idle_ns; /* from the end of the use before to the next use */
    double area;    /* the load, summed over its ticks, as the earlier rounds left it */
} ebb_candidate;

typedef struct {
    size_t begin, end;
} ebb_round;

#define EBB_SELECTOR_COUNT 6

typedef struct {
    const ebb_cycle *cycle; /* borrowed */
    ebb_link link;
    int64_t deadline_ns; /* long searches give what they have by then */
    double *starts_ns;
    uint32_t *copiers[2]; /* by ebb_way: ebb_next_copiers */
    ebb_heights loads;    /* by op, with nothing away */
    EBB_VEC(ebb_candidate) candidates;
    EBB_VEC(ebb_round) rounds;
    uint64_t lowest_bytes;              /* the peak with every candidate away */
    double *scores[EBB_SELECTOR_COUNT]; /* see ebb_scores */
} ebb_choice;

/* The cycle must have ops and pages. */
void ebb_choice_make(ebb_choice *choice, const ebb_cycle *cycle, const ebb_link *link,
                     int64_t deadline_ns);
void ebb_choice_free(ebb_choice *choice);

/* The ticks [from, to) for which a candidate can be away; from lies in the first step. */
void ebb_candidate_ticks(const ebb_cycle *cycle, const ebb_candidate *candidate, uint32_t *from,
                         uint32_t *to);

#endif
