/* Finds the training steps of a trace, from its step marks or from repetition. The steady steps are
 * those with the most common sequence of events; one of them, the reference step, is the template
 * for the cycle that gets planned. */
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

static inline size_t ebb_event_count(ebb_event_range range) {
    return range.end - range.begin;
}

typedef struct {
    ebb_steps_kind kind;
    size_t count;                     /* step marks, or else steady repeats */
    EBB_VEC(ebb_event_range) steady;  /* at least one; same events, maybe other sizes */
    EBB_VEC(ebb_event_range) similar; /* other marked steps that do the same training */
    size_t reference;                 /* an index into `steady` */
    size_t marks_before;              /* step marks before the reference step */
    bool irregular;                   /* marked, but no two steps match */
    bool sizes_vary;                  /* from one marked step to the next, and not just once */
    bool routed;                      /* the data decides which weights a step trains */
    bool of_worker;                   /* they are one training thread's */
    size_t period_events;             /* allocations, frees and accesses in a steady step */
    int64_t step_ns;                  /* upper median; -1 when unknown */
} ebb_steps;

void ebb_steps_find(const ebb_trace *trace, ebb_steps *steps);
void ebb_steps_free(ebb_steps *steps);

/* Chooses the reference among the steady steps, and sets marks_before and period_events. */
void ebb_steps_choose_reference(const ebb_trace *trace, ebb_steps *steps);

/* The two events whose times bound a step: mark to mark, or else first event to the next step's
 * first. */
ebb_event_range ebb_step_boundaries(const ebb_trace *trace, ebb_event_range range);
int64_t ebb_event_range_ns(const ebb_trace *trace, ebb_event_range range);

/* How many of the leading steps have GPU times; at least one. A program that was killed loses the
 * GPU times of its last steps. */
size_t ebb_count_timed_steps(const ebb_trace *trace, const ebb_event_range *all, size_t count);

/* The upper median duration of some steps, and of the steady ones. */
int64_t ebb_median_step_ns(const ebb_trace *trace, const ebb_event_range *all, size_t count);
int64_t ebb_steady_ns(const ebb_trace *trace, const ebb_steps *steps);

#define EBB_NO_WHOLE_STEP_TEXT                                                                     \
    "no whole step was recorded between pauses; record three or more steps in a row"

/* Whether pauses leave no complete step to plan for. */
static inline bool ebb_pauses_leave_no_step(const ebb_trace *trace, const ebb_steps *steps) {
    return steps->kind == EBB_STEPS_NONE && trace->pauses.list.count;
}

#endif
