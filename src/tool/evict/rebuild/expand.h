/* Writes out the step that a set of drops gives, with its replays and scratch blocks. */
#ifndef EBB_TOOL_EVICT_REBUILD_EXPAND_H
#define EBB_TOOL_EVICT_REBUILD_EXPAND_H

#include "tool/evict/rebuild/drop_set.h"
#include "tool/plan/rebuilds.h"

/* The set must be up to date and have no conflicts. The caller gets one reference. */
ebb_rebuilds *ebb_expand_step(const ebb_drop_set *set);

#endif
