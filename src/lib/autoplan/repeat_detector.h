/* Detects that a program which does not mark its steps has begun to repeat its ops. This only
 * decides when to run the planner; the planner finds the step. */
#ifndef EBB_LIB_AUTOPLAN_REPEAT_DETECTOR_H
#define EBB_LIB_AUTOPLAN_REPEAT_DETECTOR_H

#include "base/alloc.h"

#include <stdbool.h>
#include <stdint.h>

/* All zeros is empty. Release `op_hashes.at` with free. */
typedef struct {
    EBB_VEC(uint32_t) op_hashes; /* one for each op so far */
    size_t next_check;           /* the op count at which to check again */
} ebb_repeat_detector;

/* True if at least the last half of the op sequence is one pattern repeated more than three times.
 * It checks only after the sequence has grown by an eighth (by half after a match), so the
 * amortized cost per op is O(1). */
bool ebb_detect_repeats(ebb_repeat_detector *detector);

#endif
