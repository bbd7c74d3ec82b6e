/* Noticing that a program which marks no steps has begun to repeat itself. It only says when the
 * planner is worth asking; finding the step is the planner's job. */
#ifndef EBB_LIB_AUTOPLAN_REPEAT_DETECTOR_H
#define EBB_LIB_AUTOPLAN_REPEAT_DETECTOR_H

#include "base/alloc.h"

#include <stdbool.h>
#include <stdint.h>

/* All zeros is empty. Release `beats.at` with free. */
typedef struct {
    EBB_VEC(uint32_t) beats; /* a hash of each op */
    size_t next_look;        /* so many beats */
} ebb_repeat_detector;

/* Whether the later half or more of the beats are something that came over three times in a row.
 * It looks only when they have grown by an eighth, or by half after a yes, so a beat costs O(1). */
bool ebb_detect_repeats(ebb_repeat_detector *cadence);

#endif
