/* Every stretch of a cycle in which some block could be away: what the search chooses among. */
#ifndef EBB_TOOL_EVICT_SEARCH_PROBLEM_H
#define EBB_TOOL_EVICT_SEARCH_PROBLEM_H

#include "tool/plan/plan.h"

typedef struct {
    uint32_t block;
    uint32_t from, to; /* no op in [from, to) uses it; from lies in the first step */
    uint32_t shift;    /* ops to add for the plan's numbering */
    int64_t held_bytes;
    double copy_ns[2], duplex_ns[2]; /* by ebb_direction */
} ebb_evictable_interval;

/* What being swapped at all costs a block: the rest of its last page, over these ops. */
typedef struct {
    uint32_t from, to;
    int64_t bytes;
} ebb_padding;

/* Read by many threads at once. */
typedef struct {
    const ebb_cycle *cycle; /* borrowed */
    ebb_link link;
    uint64_t host_budget_bytes;
    uint32_t op_count;
    EBB_VEC(ebb_evictable_interval) gaps; /* by from, then to */
    ebb_padding *paddings;                /* by block */
    int64_t *loads;                       /* by op, with nothing away */
    int64_t peak_bytes;
    uint32_t *copiers[2]; /* by ebb_direction: ebb_next_copy_ops */
    double *starts_ns;    /* of ops from one step before the first to the end of the fourth */
} ebb_eviction_problem;

/* The cycle must have ops and pages. */
void ebb_eviction_problem_init(ebb_eviction_problem *idles, const ebb_cycle *cycle,
                               const ebb_link *link, uint64_t host_budget_bytes);
void ebb_eviction_problem_free(ebb_eviction_problem *idles);

static inline double ebb_problem_op_start_ns(const ebb_eviction_problem *idles, int64_t op) {
    return idles->starts_ns[op + idles->op_count];
}

/* The first op from this one on that would wait for a copy of ours on a channel. */
static inline int32_t ebb_problem_next_program_copy(const ebb_eviction_problem *idles,
                                                    ebb_direction way, int32_t op) {
    return (int32_t)ebb_next_copy_op(idles->copiers[way], idles->op_count, op);
}

/* The op's number as the gap counts, which is past its end if the gap does not hold the op. */
static inline uint32_t ebb_unwrap_op(const ebb_eviction_problem *idles, uint32_t from,
                                     uint32_t op) {
    return op < from ? op + idles->op_count : op;
}

#endif
