/* Finds an op in a flexible plan by the blocks that it uses, since its name and position say little
 * when experts are skipped or loops change length.
 *
 * A weight identifies an op outright. So does a result of an earlier op, if only one op of that
 * name uses it. Otherwise the op is the next one that uses all of its blocks. A wrong match costs
 * time and nothing else. */
#ifndef EBB_LIB_RUNTIME_OP_MATCHER_H
#define EBB_LIB_RUNTIME_OP_MATCHER_H

#include "lib/runtime/executor.h"

/* The op's instruction, between the executor's next and the step's end; or NULL. `by_name` is the
 * answer if the blocks say nothing. */
const ebb_plan_instr *ebb_match_op(const ebb_executor *executor, uint64_t name_hash,
                                   ebb_operands operands, const ebb_plan_instr *by_name);

#endif
