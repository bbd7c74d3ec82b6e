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
    ebb_op_interval ops;
    uint32_t pivot; /* the op in the gap that was its round's peak */
    uint64_t size_bytes;
    double idle_ns; /* from the end of the use before to the next use */
    double area;    /* the load, summed over its ticks, as the earlier rounds left it */
} ebb_swap_candidate;

typedef struct {
    size_t begin, end;
} ebb_candidate_round;

#define EBB_SELECTOR_COUNT 6

typedef struct {
    const ebb_cycle *cycle; /* borrowed */
    ebb_link link;
    int64_t deadline_ns; /* long searches give what they have by then */
    double *starts_ns;
    uint32_t *copiers[2]; /* by ebb_direction: ebb_next_copy_ops */
    ebb_load_tree loads;  /* by op, with nothing away */
    EBB_VEC(ebb_swap_candidate) candidates;
    EBB_VEC(ebb_candidate_round) rounds;
    uint64_t lowest_bytes;              /* the peak with every candidate away */
    double *scores[EBB_SELECTOR_COUNT]; /* see ebb_selector_scores */
} ebb_candidate_set;

/* The cycle must have ops and pages. */
void ebb_candidate_set_init(ebb_candidate_set *choice, const ebb_cycle *cycle, const ebb_link *link,
                            int64_t deadline_ns);
void ebb_candidate_set_free(ebb_candidate_set *choice);

/* The ticks [from, to) for which a candidate can be away; from lies in the first step. */
void ebb_swap_candidate_ticks(const ebb_cycle *cycle, const ebb_swap_candidate *candidate,
                              uint32_t *from, uint32_t *to);

#endif
