/* The candidates that a selection strategy chooses among: intervals between two uses of a block.
 *
 * The first round of candidates is AutoSwap's: blocks of at least 1 MiB that are idle across the
 * peak load. With all of those swapped out the peak is elsewhere, and the intervals across the new
 * peak form the next round, and so on. A strategy orders the candidates within each round, and a
 * round is used only when the earlier ones are exhausted. */
#ifndef EBB_TOOL_EVICT_AUTOSWAP_CANDIDATES_H
#define EBB_TOOL_EVICT_AUTOSWAP_CANDIDATES_H

#include "tool/evict/load_tree.h"
#include "tool/plan/plan.h"

typedef struct {
    uint32_t block;
    ebb_op_interval ops;
    uint32_t peak_op; /* the op in the interval that was its round's peak */
    uint64_t size_bytes;
    double idle_ns; /* from the end of one use to the next use */
    double area;    /* the load left by the earlier rounds, summed over its ticks */
} ebb_swap_candidate;

typedef struct {
    size_t begin, end;
} ebb_candidate_round;

#define EBB_SELECTOR_COUNT 6 /* the length of ebb_selectors */

typedef struct {
    const ebb_cycle *cycle; /* borrowed */
    ebb_link link;
    int64_t deadline_ns; /* slow strategies return what they have by then */
    double *starts_ns;
    uint32_t *copy_ops[2]; /* by ebb_direction: ebb_next_copy_ops */
    ebb_load_tree loads;   /* by op, with nothing swapped */
    EBB_VEC(ebb_swap_candidate) candidates;
    EBB_VEC(ebb_candidate_round) rounds;
    uint64_t lowest_bytes;              /* the peak with every candidate swapped */
    double *scores[EBB_SELECTOR_COUNT]; /* see ebb_selector_scores */
} ebb_candidate_set;

/* The cycle must have ops and pages. */
void ebb_candidate_set_init(ebb_candidate_set *set, const ebb_cycle *cycle, const ebb_link *link,
                            int64_t deadline_ns);
void ebb_candidate_set_free(ebb_candidate_set *set);

/* The ticks [from, to) in which a candidate can be swapped out; `from` is in the first step. */
void ebb_swap_candidate_ticks(const ebb_cycle *cycle, const ebb_swap_candidate *candidate,
                              uint32_t *from, uint32_t *to);

#endif
