/* Under a flexible plan, moves blocks that stand in the plan's way from their windows to the heap,
 * and back again between steps. Under another plan these do nothing. */
#ifndef EBB_LIB_RUNTIME_VACATE_H
#define EBB_LIB_RUNTIME_VACATE_H

#include "lib/runtime/executor.h"

/* Moves a slot's block to the heap, where it stays bound to the slot. False if it is in the arena
 * and must stay there. */
bool ebb_executor_vacate(ebb_executor *e, uint32_t slot);

/* Does that for the resident window that is needed last. False if there is none. */
bool ebb_executor_vacate_any(ebb_executor *e);

/* Call at a step boundary, with no op open. Moves blocks that were not freed to the heap, and
 * persistent blocks back to their windows. */
void ebb_executor_restore_slots(ebb_executor *e);

#endif
