/* Bans ops by name. A banned op is not captured or recorded as replayable, so the next plan does
 * not replay it. Call under the session's lock. */
#ifndef EBB_LIB_RECOMPUTE_BANS_H
#define EBB_LIB_RECOMPUTE_BANS_H

#include "lib/recompute/state.h"

/* Call for each op under a plan that replays, so that a ban can name it. Plans hold only hashes. */
void ebb_keep_op_name(ebb_recompute *rc, uint64_t name_hash, const char *name);

/* Leaves the plan, and asks for a new one. */
void ebb_ban_op(ebb_recompute *rc, uint64_t name_hash, const char *reason);

/* These are for a step that is leaving the plan because the program did something unforeseen. Each
 * blames some ops, and an op that is blamed in several steps in a row is banned. */
void ebb_blame_writers(ebb_recompute *rc, const ebb_tracked_block *block, const char *reason);
void ebb_blame_readers(ebb_recompute *rc, const ebb_tracked_block *block, const char *reason);

/* For a drop or a replay that was refused. It blames the ops so far that could not be captured, or
 * else those of the instruction. */
void ebb_blame_for_refusal(ebb_recompute *rc, const ebb_plan_instr *instr, const char *reason);

/* A step has run all its replays. */
void ebb_clear_blame(ebb_recompute *rc);

#endif
