/* An execution trace says which tensors each operator uses, and its profiler trace says how long
 * the operator took and, if it has memory events, when each block lived. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_MERGE_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_MERGE_H

#include "tool/import/torch_profiler/op_matching.h"

/* Adds a trace for each device that holds tensors. The caller frees them whether or not this fails.
 */
ebb_status ebb_merge_traces(const ebb_execution_trace *execution, ebb_kineto *kineto,
                            ebb_traces *traces, ebb_error *err);

/* The rest is for the files that implement this. A moment has a slot in its high half and a rank in
 * its low half: slot 2k comes before op k, and slot 2k + 1 is inside it. */
typedef uint64_t ebb_merge_position;

#define EBB_MERGE_POSITION(slot, rank) ((ebb_merge_position)(slot) << 32 | (rank))
#define EBB_MERGE_NEVER UINT64_MAX

typedef struct {
    ebb_time_range host;
    int64_t start_ns, duration_ns; /* with the ops back to back */
    uint32_t name;
    bool declared; /* its schema lists all that it is given */
    bool aside;    /* it has work beside the main stream */
} ebb_merged_op;

typedef struct {
    uint64_t size_bytes;
    ebb_merge_position born, died; /* born is 0 if it was there at the start */
    uint32_t site;
    uint8_t phase, stays;
} ebb_merged_block;

typedef struct {
    uint32_t op, block;
    bool written;
} ebb_merged_use;

typedef struct {
    const ebb_execution_trace *execution;
    const ebb_kineto *kineto;
    const ebb_op_matching *matching;
    ebb_trace profile;  /* of this device alone; the new trace takes over its names */
    uint32_t *node_ops; /* by node: the op that it is or is in, or EBB_NONE */
    bool timed_by_host;
    EBB_VEC(ebb_merged_op) ops;
    EBB_VEC(ebb_gpu_work) work;
    EBB_VEC(ebb_merged_block) blocks; /* one of no bytes is left out */
    EBB_VEC(ebb_merged_use) uses;
} ebb_merge;

/* Each fills in its part, in this order. */
void ebb_merge_ops(ebb_merge *join);
void ebb_merge_blocks(ebb_merge *join);

/* Whether a node does more than make a view of a tensor on the device. */
bool ebb_merge_node_does_work(const ebb_merge *join, const ebb_execution_node *node);

uint32_t ebb_merge_slot_at(const ebb_merge *join, int64_t time_ns);

static inline bool ebb_merge_has_lifetimes(const ebb_merge *join) {
    return join->profile.blocks.count > join->profile.history.initial_blocks;
}

static inline bool ebb_merge_covers(const ebb_merge *join, int64_t time_ns) {
    return time_ns >= join->matching->window.begin_ns && time_ns < join->matching->window.end_ns;
}

#endif
