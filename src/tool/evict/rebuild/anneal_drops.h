/* Simulated annealing of the blocks to drop, to minimise the time spent on replays under a limit on
 * the load. Each period of the step has a price for exceeding the limit, which rises while it is
 * exceeded and falls while it is not, like a Lagrange multiplier. So the cheapest rebuilds are
 * taken first, and a step with several peaks is lowered at all of them. */
#ifndef EBB_TOOL_EVICT_REBUILD_ANNEAL_DROPS_H
#define EBB_TOOL_EVICT_REBUILD_ANNEAL_DROPS_H

#include "tool/evict/rebuild/drop_set.h"

typedef struct {
    uint32_t block, released;
} ebb_release_choice;

/* One thread at a time. */
typedef struct {
    ebb_drop_set set;
    uint64_t random;
    double min_price; /* prices are in ns a byte */
    double *prices;   /* by period */
    int64_t *excess_bytes;
    EBB_VEC(ebb_release_choice) undo;       /* of the last move */
    EBB_VEC(ebb_release_choice) since_best; /* each block's choice in the best set, if changed */
    bool *changed;                          /* by block: it is in that list */
} ebb_drop_annealer;

typedef struct {
    const int64_t *limits_bytes; /* by op */
    double excess_ns_per_byte;   /* what the highest excess over the limits would cost */
    double work_ns;              /* counted, not timed */
    int64_t deadline_ns;
    bool must_fit; /* if the limits are missed, it tries again from checkpoints */
} ebb_drop_round;

/* Borrows the problem, which must have droppable blocks. */
void ebb_drop_annealer_init(ebb_drop_annealer *annealer, const ebb_drop_problem *problem,
                            uint64_t seed);
void ebb_drop_annealer_free(ebb_drop_annealer *annealer);

/* Starts from the annealer's set, and leaves the best one found there. It has no conflicts. Returns
 * how far it is over the limits, or 0. */
int64_t ebb_anneal_drops(ebb_drop_annealer *annealer, const ebb_drop_round *round);

#endif
