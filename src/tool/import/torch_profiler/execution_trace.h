/* The parts of an execution trace (torch.profiler.ExecutionTraceObserver) that ebbtide uses: the
 * calls and the tensors that each names. The file has no times and no frees. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_EXECUTION_TRACE_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_EXECUTION_TRACE_H

#include "tool/import/torch_profiler/kineto.h"

typedef struct {
    uint64_t storage;      /* an id for an address, so it is reused after a free */
    uint64_t extent_bytes; /* a lower bound on the storage's size, unless uncertain */
    uint16_t device;
    bool extent_uncertain; /* no usable strides: it may be expanded beyond its storage */
    bool is_output;
    bool is_new_storage; /* an output whose storage is not among the inputs */
    bool widened;        /* an output that extends beyond the input that it views */
    bool written;
} ebb_execution_tensor;

typedef struct {
    int64_t id, parent_id;
    uint32_t name;
    uint32_t function_id, elements; /* as in ebb_kineto_call */
    uint32_t first_tensor, tensor_count;
    uint32_t parent, last; /* the enclosing node or EBB_NONE; the last descendant or itself */
    bool has_schema;       /* it went through the dispatcher */
} ebb_execution_node;

/* All zeros is empty. */
typedef struct {
    ebb_names names;
    EBB_VEC(ebb_execution_node) nodes; /* in order of their start */
    EBB_VEC(ebb_execution_tensor) tensors;
    size_t tensor_counts[EBB_KINETO_DEVICES];
} ebb_execution_trace;

/* Add each of the file's nodes, then call finish. */
ebb_status ebb_execution_trace_add_node(ebb_execution_trace *execution, const ebb_json_value *node,
                                        ebb_error *err);
void ebb_execution_trace_finish(ebb_execution_trace *execution);
void ebb_execution_trace_free(ebb_execution_trace *execution);

#endif
