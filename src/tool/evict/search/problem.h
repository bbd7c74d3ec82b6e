/* The input of the eviction search: the load (resident bytes) at each op of a step, and every
 * interval in which a block is unused and so could be evicted. */
#ifndef EBB_TOOL_EVICT_SEARCH_PROBLEM_H
#define EBB_TOOL_EVICT_SEARCH_PROBLEM_H

#include "tool/plan/plan.h"

typedef struct {
    uint32_t block;
    uint32_t from, to; /* no op in [from, to) uses it; `from` is in the first step */
    uint32_t shift;    /* add this to get the plan's op numbers */
    int64_t padded_bytes;
    int64_t useful_bytes;            /* about what evicting it gains, after its padding */
    double copy_ns[2], duplex_ns[2]; /* by ebb_direction */
    double overhead_ns;              /* that its copies add to the step, besides stalls */
} ebb_evictable_interval;

/* A block that is swapped at all occupies whole pages. These are the extra bytes, over ops [from,
 * to). If its size varies, it also leaves the region that such blocks share. */
typedef struct {
    uint32_t from, to;
    int64_t bytes;
    int64_t region_bytes; /* by which that lowers the load at every op */
} ebb_padding;

/* Interval indices, the best to evict first. */
typedef EBB_VEC(uint32_t) ebb_interval_order;

/* Read only once built, so threads can share it. */
typedef struct {
    const ebb_cycle *cycle; /* borrowed */
    ebb_link link;
    uint64_t host_budget_bytes;
    double launch_delay_ns_per_byte;
    uint32_t op_count;
    EBB_VEC(ebb_evictable_interval) intervals; /* by from, then to */
    ebb_padding *paddings;                     /* by block */
    int64_t *loads; /* by op, with nothing evicted; the region counts in full */
    int64_t peak_bytes;
    uint32_t *copy_ops[2];                       /* by ebb_direction: ebb_next_copy_ops */
    double *starts_ns;                           /* op start times over five steps, from step -1 */
    EBB_VEC(ebb_interval_order) selector_orders; /* each gives a starting solution */
} ebb_eviction_problem;

/* The cycle must have ops and pages. */
void ebb_eviction_problem_init(ebb_eviction_problem *problem, const ebb_cycle *cycle,
                               const ebb_link *link, uint64_t host_budget_bytes);
void ebb_eviction_problem_free(ebb_eviction_problem *problem);

static inline double ebb_problem_op_start_ns(const ebb_eviction_problem *problem, int64_t op) {
    return problem->starts_ns[op + problem->op_count];
}

/* The first op from this one on at which the program copies in this direction, and so would wait
 * for our copies. */
static inline int32_t ebb_problem_next_program_copy(const ebb_eviction_problem *problem,
                                                    ebb_direction direction, int32_t op) {
    return (int32_t)ebb_next_copy_op(problem->copy_ops[direction], problem->op_count, op);
}

/* The first occurrence of an op at or after `from`, which may be in the next step. */
static inline uint32_t ebb_unwrap_op(const ebb_eviction_problem *problem, uint32_t from,
                                     uint32_t op) {
    return op < from ? op + problem->op_count : op;
}

#endif
