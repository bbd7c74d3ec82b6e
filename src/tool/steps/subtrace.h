/* A trace made of some of another's events. Its blocks keep their labels. */
#ifndef EBB_TOOL_STEPS_SUBTRACE_H
#define EBB_TOOL_STEPS_SUBTRACE_H

#include "tool/steps/steps.h"

typedef struct {
    ebb_trace trace;
    EBB_VEC(uint32_t) sources; /* by event: its index in the whole */
    bool *given;               /* by block: another thread uses it, so here it dies at birth */
} ebb_subtrace;

/* One thread's ops and marks, and the blocks that it makes. `given` is by block of the whole. */
void ebb_subtrace_of_thread(const ebb_trace *whole, uint16_t thread, const bool *given,
                            ebb_subtrace *cut);

/* A stretch, after an allocation for each block that is live when it begins. */
void ebb_subtrace_of_range(const ebb_trace *whole, ebb_event_range stretch, ebb_subtrace *cut);

void ebb_subtrace_free(ebb_subtrace *cut);

/* Where a stretch of the cut, not empty, lies in the whole. */
static inline ebb_event_range ebb_subtrace_source_range(const ebb_subtrace *cut,
                                                        ebb_event_range stretch) {
    return (ebb_event_range){cut->sources.at[stretch.begin], cut->sources.at[stretch.end - 1] + 1};
}

#endif
