/* Captures an op that the plan will replay: collects its blocks and its recipe while it runs, and
 * adds it to the lineage when it ends. An op that cannot be replayed safely is left out, so nothing
 * that depends on it is dropped. One op is captured at a time. Call under the session's lock. */
#ifndef EBB_LIB_RECOMPUTE_CAPTURE_H
#define EBB_LIB_RECOMPUTE_CAPTURE_H

#include "lib/recompute/state.h"

/* Whether the program has promised true modes, by ebb_use_recipes. */
extern _Atomic bool ebb_uses_recipes;

/* Before the op is opened. */
void ebb_capture_op_begin(ebb_recompute *rc, const ebb_open_op *op);

/* These do nothing for an op that is not being captured. `block` is NULL if it is not tracked. */
void ebb_capture_access(ebb_recompute *rc, const ebb_open_op *op, const ebb_access *access,
                        const ebb_tracked_block *block);
void ebb_capture_alloc(ebb_recompute *rc, const ebb_open_op *op, const void *block);
bool ebb_capture_wants_recipe(const ebb_recompute *rc, const ebb_open_op *op);

/* Takes the recipe, even if it is not wanted. */
void ebb_capture_recipe(ebb_recompute *rc, const ebb_open_op *op, const ebb_recipe *recipe,
                        uint32_t stream);

/* Any thread's free. */
void ebb_capture_free(ebb_recompute *rc, const void *block);

/* Before the runtime ends the op. */
void ebb_capture_op_end(ebb_recompute *rc, const ebb_open_op *op);

static inline bool ebb_is_banned(const ebb_recompute *rc, uint64_t name_hash) {
    return rc->bans_all || ebb_map_get(&rc->banned, name_hash) != EBB_NONE;
}

#endif
