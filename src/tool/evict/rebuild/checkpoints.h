/* Starting points for the annealer that are like gradient checkpointing: the step is cut into
 * segments where few bytes cross, and all that a segment saves for later is rebuilt from what
 * crosses into it. Near the lowest possible load, nearly every block must be rebuilt through a long
 * chain, which small moves seldom assemble. */
#ifndef EBB_TOOL_EVICT_REBUILD_CHECKPOINTS_H
#define EBB_TOOL_EVICT_REBUILD_CHECKPOINTS_H

#include "tool/evict/rebuild/drop_set.h"

typedef struct {
    const ebb_drop_problem *problem; /* borrowed */
    bool *saved;                     /* by block: it is idle at a peak that is over the limit */
    int64_t *saved_before; /* by op, and then for all: the bytes of those that earlier ops create */
    int64_t *crossing_bytes; /* by op: what a cut just before it would have to keep */
} ebb_checkpoints;

/* The limits are by op. */
void ebb_checkpoints_init(ebb_checkpoints *checkpoints, const ebb_drop_problem *problem,
                          const int64_t *limits_bytes);
void ebb_checkpoints_free(ebb_checkpoints *checkpoints);

/* Replaces the set's choices by those for segments that save at most `share` of all the saved
 * bytes each. The result has no conflicts. */
void ebb_release_segments(const ebb_checkpoints *checkpoints, double share, ebb_drop_set *set);

#endif
