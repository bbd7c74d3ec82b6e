/* The state of the allocator at a trace's last out-of-memory error. Figures are -1 when unknown. */
#ifndef EBB_TOOL_DIAGNOSIS_OUT_OF_MEMORY_H
#define EBB_TOOL_DIAGNOSIS_OUT_OF_MEMORY_H

#include "tool/diagnosis/pool_breakdown.h"

/* A block that keeps a segment, and the free bytes in it, from going back to the driver. */
typedef struct {
    uint32_t block;       /* the largest in the segment */
    uint32_t block_count; /* in the segment */
    uint64_t segment_bytes, free_bytes;
} ebb_segment_holder;

typedef struct {
    const ebb_pool_change *change; /* NULL if none failed; the rest is then zeros */
    bool fatal;                    /* the program did no more work after it */
    ebb_memory_breakdown breakdown;
    int64_t need_bytes;                  /* the blocks and the request */
    int64_t available_bytes;             /* the pool and what the device had free */
    int64_t largest_free_bytes;          /* on any stream */
    EBB_VEC(ebb_segment_holder) holders; /* by falling free bytes */
} ebb_oom;

void ebb_oom_analyze(const ebb_trace *trace, ebb_oom *oom);

#endif
