/* A trace made from a subset of another trace's events. Blocks keep their labels. */
#ifndef EBB_TOOL_STEPS_SUBTRACE_H
#define EBB_TOOL_STEPS_SUBTRACE_H

#include "tool/steps/steps.h"

typedef struct {
    ebb_trace trace;
    EBB_VEC(uint32_t) sources; /* by event: its index in the whole trace */
    bool *passed_on;           /* by block: another thread uses it, so it is freed at once */
} ebb_subtrace;

/* One thread's ops, marks and allocations. `passed_on` is indexed by the whole trace's blocks. */
void ebb_subtrace_of_thread(const ebb_trace *whole, uint16_t thread, const bool *passed_on,
                            ebb_subtrace *subtrace);

/* A range of events, preceded by an allocation for each block that is live when it begins. */
void ebb_subtrace_of_range(const ebb_trace *whole, ebb_event_range range, ebb_subtrace *subtrace);

void ebb_subtrace_free(ebb_subtrace *subtrace);

/* Maps a non-empty range of the subtrace to the whole trace. */
static inline ebb_event_range ebb_subtrace_source_range(const ebb_subtrace *subtrace,
                                                        ebb_event_range range) {
    return (ebb_event_range){subtrace->sources.at[range.begin],
                             subtrace->sources.at[range.end - 1] + 1};
}

#endif
