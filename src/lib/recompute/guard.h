/* Keeps the program from ever seeing a dropped block, or spoiling a source that a rebuild needs.
 * Call under the session's lock, and only if ebb_recompute_is_active. */
#ifndef EBB_LIB_RECOMPUTE_GUARD_H
#define EBB_LIB_RECOMPUTE_GUARD_H

#include "lib/recompute/state.h"

/* Call before the program accesses blocks, in an op or (with NULL) outside any. Rebuilds those that
 * are dropped, and whatever depends on those that it writes. It lets go of the lock meanwhile, but
 * the accesses are safe from its return until the lock is next released. */
void ebb_recompute_guard(ebb_recompute *rc, const ebb_open_op *op, const ebb_access *accesses,
                         size_t count);

/* The same for a block that is given to other code, which may read or write it at any time. */
void ebb_recompute_guard_loan(ebb_recompute *rc, const void *address);

/* Whether a guard would have to let go of the lock. */
bool ebb_recompute_must_wait(const ebb_recompute *rc, const ebb_access *accesses, size_t count);

/* The program frees a block. Returns true if a replay may still read it, and then the `free` hook
 * releases it later. Otherwise the caller does. */
bool ebb_recompute_keeps(ebb_recompute *rc, const void *block);

/* Rebuilds every dropped block and empties the lineage, leaving the plan if there was one. It lets
 * go of the lock meanwhile. */
void ebb_recompute_settle(ebb_recompute *rc, const char *reason);

#endif
