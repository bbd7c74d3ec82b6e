/* An index of one step of a trace: each event's tick, the ops, and which ops access each block. */
#ifndef EBB_TOOL_STEPS_STEP_INDEX_H
#define EBB_TOOL_STEPS_STEP_INDEX_H

#include "tool/steps/cycle.h"

typedef struct {
    uint32_t block, op;
    bool concurrent; /* made by a concurrent op of another thread */
    uint8_t flags;   /* EBB_USE_* */
} ebb_access_ref;

static inline uint8_t ebb_use_flags_of(const ebb_event *event) {
    if (event->kind != EBB_EVENT_WRITE)
        return event->kind == EBB_EVENT_READ ? EBB_USE_READ : 0;
    return event->flags & EBB_EVENT_UNDECLARED    ? EBB_USE_UNDECLARED
           : event->flags & EBB_EVENT_SIDE_EFFECT ? EBB_USE_SIDE_EFFECT
                                                  : EBB_USE_WRITTEN;
}

typedef struct {
    uint32_t tick_count;
    uint32_t *ticks;                  /* by event, from the start of the range */
    EBB_VEC(ebb_cycle_op) ops;        /* names are the trace's; no durations yet */
    EBB_VEC(uint32_t) op_events;      /* each op's first event, from the start of the range */
    EBB_VEC(ebb_access_ref) accesses; /* by block, then op */
    EBB_VEC(uint32_t) marks;
} ebb_step_index;

/* An op accesses the blocks that it reads, writes or allocates. In a trace without ops, each access
 * counts as an op. An op that begins inside another gets no number. */
void ebb_step_index_make(const ebb_trace *trace, ebb_event_range range, ebb_step_index *step_index);
void ebb_step_index_sort(ebb_step_index *step_index); /* call after adding accesses */
void ebb_step_index_free(ebb_step_index *step_index);

/* The index of a block's first access, or of where it would be. */
size_t ebb_step_index_find(const ebb_step_index *step_index, uint32_t block);

#endif
