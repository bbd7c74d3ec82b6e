/* One stretch of a trace, read as ticks and ops. */
#ifndef EBB_TOOL_STEPS_STEP_INDEX_H
#define EBB_TOOL_STEPS_STEP_INDEX_H

#include "tool/steps/cycle.h"

typedef struct {
    uint32_t block, op;
    bool shared; /* made by an op that ran beside this one */
} ebb_access_ref;

typedef struct {
    uint32_t tick_count;
    uint32_t *ticks;                 /* of each event in the stretch */
    EBB_VEC(ebb_cycle_op) ops;       /* names are the trace's; no durations yet */
    EBB_VEC(uint32_t) op_events;     /* where each op begins, from the stretch's beginning */
    EBB_VEC(ebb_access_ref) touches; /* by block, then op */
    EBB_VEC(uint32_t) marks;
} ebb_step_index;

/* An op touches the blocks it names and those allocated inside it. In a trace without ops each
 * access is one. An op that begins while another is open is not numbered. */
void ebb_step_index_make(const ebb_trace *trace, ebb_event_range stretch, ebb_step_index *reading);
void ebb_step_index_sort(ebb_step_index *reading); /* after adding touches */
void ebb_step_index_free(ebb_step_index *reading);

/* The index of a block's first touch, or of where it would be. */
size_t ebb_step_index_find(const ebb_step_index *reading, uint32_t block);

/* The most bytes that any one op of the trace holds at once, when blocks lie on pages. */
uint64_t ebb_widest_op_bytes(const ebb_trace *trace, uint64_t page_bytes);

#endif
