/* Merges an execution trace, which says what tensors each operator uses, with the profiler trace of
 * the same run, which says how long each took and, given memory events, when each block lived. The
 * result is a trace with accesses, from which swaps can be planned. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_MERGE_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_MERGE_H

#include "tool/import/torch_profiler/op_matching.h"

/* Adds a trace for each device that holds tensors. Free them even if this fails. */
ebb_status ebb_merge_traces(const ebb_execution_trace *execution, ebb_kineto *kineto,
                            ebb_traces *traces, ebb_error *err);

/* Internal from here on. A position orders events: its high half is a slot, and its low half a
 * sequence number within the slot. Slot 2k is before op k, and slot 2k + 1 is inside it. */
typedef uint64_t ebb_merge_position;

#define EBB_MERGE_POSITION(slot, sequence) ((ebb_merge_position)(slot) << 32 | (sequence))
#define EBB_MERGE_NEVER UINT64_MAX

typedef struct {
    ebb_time_range host;
    int64_t start_ns, duration_ns; /* with the ops back to back */
    uint32_t name;
    bool has_schema; /* so all its inputs are listed */
    bool uses_side_stream;
} ebb_merged_op;

typedef struct {
    uint64_t size_bytes;
    ebb_merge_position alloc_at, free_at; /* alloc_at is 0 if it was live at the start */
    uint32_t site;
    uint8_t phase, no_swap_reasons;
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
    uint32_t *node_ops; /* by node: the op that it belongs to, or EBB_NONE */
    bool timed_by_host;
    EBB_VEC(ebb_merged_op) ops;
    EBB_VEC(ebb_gpu_work) work;
    EBB_VEC(ebb_merged_block) blocks; /* those of size 0 are dropped */
    EBB_VEC(ebb_merged_use) uses;
} ebb_merge;

/* Call these in order. The first fills in `ops` and `work`, the second `blocks` and `uses`. */
void ebb_merge_ops(ebb_merge *merge);
void ebb_merge_blocks(ebb_merge *merge);

/* Whether a node does more than make a view of a tensor on the device. */
bool ebb_merge_node_does_work(const ebb_merge *merge, const ebb_execution_node *node);

uint32_t ebb_merge_slot_at(const ebb_merge *merge, int64_t time_ns);

static inline bool ebb_merge_has_lifetimes(const ebb_merge *merge) {
    return merge->profile.blocks.count > merge->profile.history.initial_blocks;
}

static inline bool ebb_merge_covers(const ebb_merge *merge, int64_t time_ns) {
    return time_ns >= merge->matching->window.begin_ns && time_ns < merge->matching->window.end_ns;
}

#endif
