/* Which of a profiler's calls each node of an execution trace is. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_OP_MATCHING_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_OP_MATCHING_H

#include "tool/import/torch_profiler/execution_trace.h"

typedef struct {
    uint32_t *calls;           /* by node: among the operators' calls, or EBB_NONE */
    uint32_t begin, end;       /* the nodes from the first that has one to the last */
    ebb_time_range window;     /* from their first call to the next that is not theirs */
    size_t operators, matched; /* among all the nodes that have a schema */
    bool by_id;
} ebb_op_matching;

/* Fails if the two are not of the same steps. Free `calls` either way. */
ebb_status ebb_match_ops(const ebb_execution_trace *execution, const ebb_kineto *kineto,
                         ebb_op_matching *matching, ebb_error *err);

#endif
