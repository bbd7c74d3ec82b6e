/* Matches each node of an execution trace to its operator call in the profiler trace. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_OP_MATCHING_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_OP_MATCHING_H

#include "tool/import/torch_profiler/execution_trace.h"

typedef struct {
    uint32_t *calls;           /* by node: the index of its operator call, or EBB_NONE */
    uint32_t begin, end;       /* the range from the first matched node to the last */
    ebb_time_range window;     /* from the first matched call to the next call after the last */
    size_t operators, matched; /* among all the nodes that have a schema */
    bool by_id;
} ebb_op_matching;

/* Fails if the two files do not cover the same steps. Free `calls` even then. */
ebb_status ebb_match_ops(const ebb_execution_trace *execution, const ebb_kineto *kineto,
                         ebb_op_matching *matching, ebb_error *err);

#endif
