/* Runs captured ops again, to rebuild dropped blocks and their sources. A block whose original was
 * saved is compared with it; if they differ, the original wins and its recipe is banned. */
#ifndef EBB_LIB_RECOMPUTE_REPLAY_H
#define EBB_LIB_RECOMPUTE_REPLAY_H

#include "lib/recompute/state.h"

/* These three need both locks, and let go of the session's meanwhile. */

/* Replays an op for which ebb_lineage_can_replay holds. On plan, `outputs` is the first instruction
 * after the replay's; off plan it is NULL. */
void ebb_replay_op(ebb_recompute *rc, uint32_t number, const ebb_plan_instr *outputs);

/* These leave the plan for this reason, if there is anything to rebuild. */
void ebb_rebuild_block(ebb_recompute *rc, ebb_tracked_block *block, const char *reason);
void ebb_rebuild_all(ebb_recompute *rc, const char *reason);

/* The rest are for a thread whose ebb_replaying is `rc`, and need no lock. */

/* The memory that is meant for the replay's next allocation of this size, or NULL. */
void *ebb_replay_alloc(ebb_recompute *rc, uint64_t size_bytes);

/* Whether the block came from there, and so is not for the replay to release. */
bool ebb_replay_free(ebb_recompute *rc, const void *block);

/* As ebb_replay_address. */
void *ebb_replay_translate(const ebb_recompute *rc, const void *address);

#endif
