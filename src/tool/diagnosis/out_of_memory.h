/* The state of the allocator at a trace's last out-of-memory error. Figures are -1 when unknown. */
#ifndef EBB_TOOL_DIAGNOSIS_OUT_OF_MEMORY_H
#define EBB_TOOL_DIAGNOSIS_OUT_OF_MEMORY_H

#include "tool/diagnosis/free_memory.h"
#include "tool/diagnosis/pool_breakdown.h"

typedef struct {
    const ebb_pool_change *change; /* NULL if none failed; the rest is then zeros */
    bool fatal;                    /* the program did no more work after it */
    bool
        exceeds_device; /* the request alone is more than the GPU, or all that PyTorch could have */
    ebb_memory_breakdown breakdown;
    int64_t need_bytes; /* the blocks and the request */
    /* The pool and what the device had free. If that is unknown, the pool alone, or the whole
     * device if even that is too little. */
    int64_t available_bytes;
    int64_t largest_free_bytes; /* that the request could have used */
    int64_t min_outside_bytes;  /* if only the device's size is known; else -1 */
    ebb_free_memory free;
} ebb_oom;

void ebb_oom_analyze(const ebb_trace *trace, ebb_oom *oom);

#endif
