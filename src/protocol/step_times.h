/* The durations of steps on plan. The first is kept separately, because it also creates the plan's
 * mappings and host pages. */
#ifndef EBB_PROTOCOL_STEP_TIMES_H
#define EBB_PROTOCOL_STEP_TIMES_H

#include "protocol/compiled_plan.h"

#include <stdbool.h>

#define EBB_SAMPLED_STEPS 255

typedef struct {
    int64_t step_ns, stall_ns;
} ebb_step_time;

/* All zeros is empty. It holds no pointer, since it passes between processes. */
typedef struct {
    bool begun; /* clear it for a new plan, whose first step then replaces all that is here */
    bool lengths_vary; /* the plan's prediction is for the shortest step */
    int64_t attach_ns;
    int64_t check_ns; /* checking the first rebuilds, which no step's time includes */
    ebb_step_time first;
    uint64_t count;                          /* of the later steps */
    ebb_step_time sample[EBB_SAMPLED_STEPS]; /* all of those, or a uniform sample */
    ebb_step_time pending;                   /* the sum of a cycle's marks so far */
    uint32_t pending_marks;
} ebb_step_times;

/* Adds the time from one mark to the next. Where a cycle has several, a step is their mean. */
void ebb_step_times_add(ebb_step_times *times, const ebb_compiled_plan *part, ebb_step_time time);

/* The upper median of each figure over the later steps, or the first step if there are none. */
ebb_step_time ebb_median_step(const ebb_step_times *times);

#endif
