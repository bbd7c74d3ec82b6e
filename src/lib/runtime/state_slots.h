/* Finds the slots of optimizer state under a flexible plan. An expert's state is created when it is
 * first trained, which may be later than was recorded, or in another order. */
#ifndef EBB_LIB_RUNTIME_STATE_SLOTS_H
#define EBB_LIB_RUNTIME_STATE_SLOTS_H

#include "lib/runtime/executor.h"

/* Fills in the executor's state_uses. */
void ebb_list_state_uses(ebb_executor *executor);

/* Call once an op has matched. Each block from an earlier step that it uses takes a slot of its
 * size that the plan has this op use. */
void ebb_identify_state(ebb_executor *executor, const ebb_plan_instr *op, ebb_operands operands);

#endif
