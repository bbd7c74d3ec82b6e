/* What is kept of an execution trace from torch.profiler.ExecutionTraceObserver: the calls and
 * the tensors that they name, but no times and no frees. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_EXECUTION_TRACE_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_EXECUTION_TRACE_H

#include "tool/import/torch_profiler/kineto.h"

typedef struct {
    uint64_t storage;      /* stands for an address, so it comes back after a free */
    uint64_t extent_bytes; /* the storage has at least this many, unless the view is doubtful */
    uint16_t device;
    bool doubtful; /* it may be expanded, with more elements than its storage */
    bool is_output;
    bool fresh;   /* an output whose storage is not among the inputs */
    bool widened; /* an output that reaches further than the input that it is a view of */
    bool written;
} ebb_execution_tensor;

typedef struct {
    int64_t id, parent_id;
    uint32_t name;
    uint32_t function_id, elements; /* as a profiler's call has them */
    uint32_t first_tensor, tensor_count;
    uint32_t parent, last; /* the node around it, or EBB_NONE; and the last within it, or itself */
    bool has_schema;       /* it went through the dispatcher */
} ebb_execution_node;

/* All zeros is empty. */
typedef struct {
    ebb_names names;
    EBB_VEC(ebb_execution_node) nodes; /* in the order in which they began */
    EBB_VEC(ebb_execution_tensor) tensors;
    size_t tensor_counts[EBB_KINETO_DEVICES];
} ebb_execution_trace;

/* Take each of the file's nodes, and then finish. */
ebb_status ebb_execution_trace_add_node(ebb_execution_trace *execution, const ebb_json_value *node,
                                        ebb_error *err);
void ebb_execution_trace_finish(ebb_execution_trace *execution);
void ebb_execution_trace_free(ebb_execution_trace *execution);

#endif
