/* Runs the plan's instructions for recomputation, between the program's ops. One that the lineage
 * does not show to be safe is a mismatch. Call under the session's lock, and only if
 * ebb_recompute_is_active. Each lets go of the lock meanwhile. */
#ifndef EBB_LIB_RECOMPUTE_PLANNED_H
#define EBB_LIB_RECOMPUTE_PLANNED_H

#include "lib/recompute/state.h"

/* In this many steps of a plan, each rebuild is checked against the original. */
#define EBB_CHECKED_STEPS 2

/* Before the runtime opens an op, and before ebb_recompute_guard for its accesses. */
void ebb_recompute_before_op(ebb_recompute *rc, const ebb_open_op *op, uint64_t name_hash);

/* Before an allocation outside any op. */
void ebb_recompute_before_alloc(ebb_recompute *rc, uint64_t size_bytes);

/* Before a step mark. No block stays dropped past the end of a step that has left the plan. */
void ebb_recompute_before_step(ebb_recompute *rc);

#endif
