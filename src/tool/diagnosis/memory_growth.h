/* Memory use by training step, and leak detection. */
#ifndef EBB_TOOL_DIAGNOSIS_MEMORY_GROWTH_H
#define EBB_TOOL_DIAGNOSIS_MEMORY_GROWTH_H

#include "base/hash_map.h"
#include "tool/steps/steps.h"

/* A step starts where the previous one ended, so the first includes set-up. */
typedef struct {
    size_t end; /* one past its last event */
    size_t allocations;
    int64_t time_ns; /* -1 if unknown */
    int64_t peak_bytes, end_bytes;
    uint64_t number; /* from 1, counting steps skipped by pauses */
} ebb_step_memory;

typedef struct {
    EBB_VEC(ebb_step_memory) steps;
    int64_t step_bytes, total_bytes; /* of a leak; 0 without one, -1 with too few steps */
    /* If the history begins mid-run: the blocks from before its first step's end that leaked too,
     * by alloc_event, and their size. */
    ebb_map older;
    int64_t older_bytes;
} ebb_growth;

void ebb_growth_measure(const ebb_trace *trace, const ebb_steps *steps, ebb_growth *growth);
void ebb_growth_free(ebb_growth *growth);

/* How many steps had ended before an event. */
size_t ebb_steps_before(const ebb_growth *growth, size_t event);

/* Whether a block was allocated after the first step, and is still live at the end of the last
 * step, at least one whole step later; or is one of the older blocks of a leak. */
bool ebb_is_retained(const ebb_growth *growth, const ebb_block *block);

#endif
