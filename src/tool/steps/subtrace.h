/* A trace made of some of another's events. Its blocks keep their labels. */
#ifndef EBB_TOOL_STEPS_SUBTRACE_H
#define EBB_TOOL_STEPS_SUBTRACE_H

#include "tool/steps/steps.h"

typedef struct {
    ebb_trace trace;
    EBB_VEC(uint32_t) sources; /* by event: its index in the whole */
    bool *given;               /* by block: another thread uses it, so here it dies at birth */
} ebb_cut;

/* One thread's ops and marks, and the blocks that it makes. `given` is by block of the whole. */
void ebb_cut_thread(const ebb_trace *whole, uint16_t thread, const bool *given, ebb_cut *cut);

/* A stretch, after an allocation for each block that is live when it begins. */
void ebb_cut_stretch(const ebb_trace *whole, ebb_stretch stretch, ebb_cut *cut);

void ebb_cut_free(ebb_cut *cut);

/* Where a stretch of the cut, not empty, lies in the whole. */
static inline ebb_stretch ebb_cut_source(const ebb_cut *cut, ebb_stretch stretch) {
    return (ebb_stretch){cut->sources.at[stretch.begin], cut->sources.at[stretch.end - 1] + 1};
}

#endif
