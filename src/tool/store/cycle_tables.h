/* Saves and loads the step that one part of a plan was made for, with its replays and the blocks
 * that they add. Op numbers in these tables count the replays, as the plan's swaps do. Ticks are
 * those of the program's own step. */
#ifndef EBB_TOOL_STORE_CYCLE_TABLES_H
#define EBB_TOOL_STORE_CYCLE_TABLES_H

#include "tool/plan/plan.h"
#include "tool/store/database.h"

void ebb_cycle_tables_save(ebb_db *db, uint32_t part, const ebb_plan *plan);

/* Fills in the program's step, which the caller frees even after a failure. Returns the rebuilds,
 * which borrow it, or NULL if there are none. */
ebb_rebuilds *ebb_cycle_tables_load(ebb_db *db, uint32_t part, ebb_cycle *cycle);

#endif
