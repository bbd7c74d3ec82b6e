/* Finding the training steps of a trace. */
#ifndef EBB_TOOL_STEPS_STEPS_H
#define EBB_TOOL_STEPS_STEPS_H

#include "tool/trace/trace.h"

/* These numbers are stored in files. */
typedef enum {
    EBB_STEPS_NONE,     /* nothing repeats: the whole trace is planned once */
    EBB_STEPS_MARKED,   /* the program marked them */
    EBB_STEPS_REPEATED, /* the events repeat */
    EBB_STEPS_SINGLE,   /* an imported trace with ops and no repetition is one step */
    EBB_STEPS_KINDS
} ebb_steps_kind;

typedef struct {
    size_t begin, end; /* event indices */
} ebb_event_range;

typedef struct {
    ebb_steps_kind kind;
    size_t count;                     /* marked, else steady repeats */
    EBB_VEC(ebb_event_range) steady;  /* at least one; all have the same events, but for sizes */
    EBB_VEC(ebb_event_range) similar; /* other marked steps that do the same training */
    size_t reference;                 /* the steady stretch that stands for all */
    size_t marks_before;              /* marks ahead of the model */
    bool irregular;                   /* marked, but no two steps are alike */
    size_t period_events;             /* allocations, frees and accesses in a stretch */
    int64_t step_ns;                  /* upper median; -1 when unknown */
} ebb_steps;

void ebb_steps_find(const ebb_trace *trace, ebb_steps *steps);
void ebb_steps_free(ebb_steps *steps);

/* Chooses the model among the steady stretches, and counts what depends on it. */
void ebb_steps_choose_reference(const ebb_trace *trace, ebb_steps *steps);

/* The events from whose time to whose time a stretch lasts. */
ebb_event_range ebb_step_boundaries(const ebb_trace *trace, ebb_event_range stretch);
int64_t ebb_event_range_ns(const ebb_trace *trace, ebb_event_range stretch);

/* How many of the first stretches have times to go by; at least one. A program that was killed
 * takes the GPU's times for its last steps with it. */
size_t ebb_count_timed_steps(const ebb_trace *trace, const ebb_event_range *all, size_t count);

/* The upper median over the steady stretches. */
int64_t ebb_steady_ns(const ebb_trace *trace, const ebb_steps *steps);

#define EBB_NO_WHOLE_STEP_TEXT                                                                     \
    "no whole step was found between its pauses; record three or more in a row"

/* Whether pauses have left nothing to plan for. */
static inline bool ebb_pauses_leave_no_step(const ebb_trace *trace, const ebb_steps *steps) {
    return steps->kind == EBB_STEPS_NONE && trace->pauses.list.count;
}

#endif
