/* Measuring one setting of PyTorch's allocator on a trace. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_CONFIG_EVAL_H
#define EBB_TOOL_ALLOCATORS_TORCH_CONFIG_EVAL_H

#include "tool/allocators/torch_advice.h"
#include "tool/allocators/torch_replay.h"

typedef struct {
    ebb_torch_run run; /* all but its capacity; it has the trace's pressure */
    uint64_t limit_bytes;
    uint64_t failed_bytes; /* the program is known to fail in this much room, or less */
    /* Added to the peak, and to the room that it needs, for what the run does not show. */
    uint64_t added_peak_bytes, added_room_bytes;
    int64_t deadline_ns;
} ebb_config_trial;

/* Sets the peak, and whether and how it fits. Takes up to four replays. */
void ebb_torch_setting_evaluate(const ebb_config_trial *audition, ebb_torch_setting *setting);

/* After that, sets least_bytes, unless the deadline passes. */
void ebb_torch_setting_find_min_capacity(const ebb_config_trial *audition,
                                         ebb_torch_setting *setting);

ebb_torch_outcome ebb_config_trial_run(const ebb_config_trial *audition, uint64_t room_bytes);

/* How finely the least room is sought. */
static inline uint64_t ebb_capacity_step_bytes(uint64_t load_bytes) {
    return EBB_MAX(2 * EBB_MIB, load_bytes / 400);
}

#endif
