/* Evaluates one PYTORCH_CUDA_ALLOC_CONF setting on a trace: its peak, whether it fits a limit, and
 * the smallest capacity that it needs. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_CONFIG_EVAL_H
#define EBB_TOOL_ALLOCATORS_TORCH_CONFIG_EVAL_H

#include "tool/allocators/torch_advice.h"
#include "tool/allocators/torch_replay.h"

typedef struct {
    ebb_torch_run run; /* `headroom` must be set; the capacity is ignored */
    uint64_t limit_bytes;
    uint64_t failed_bytes; /* the program is known to fail at this capacity or less */
    /* Corrections for fragmentation that the replay does not reproduce. */
    uint64_t added_peak_bytes, added_capacity_bytes;
    int64_t deadline_ns;
} ebb_config_trial;

/* Sets the peak, and whether and how it fits. Takes up to four replays. */
void ebb_torch_setting_evaluate(const ebb_config_trial *trial, ebb_torch_setting *setting);

/* Call it after ebb_torch_setting_evaluate. Sets min_capacity_bytes, unless the deadline passes. */
void ebb_torch_setting_find_min_capacity(const ebb_config_trial *trial, ebb_torch_setting *setting);

ebb_torch_outcome ebb_config_trial_run(const ebb_config_trial *trial, uint64_t room_bytes);

/* The precision of the search for the smallest capacity. */
static inline uint64_t ebb_capacity_step_bytes(uint64_t load_bytes) {
    return EBB_MAX(2 * EBB_MIB, load_bytes / 400);
}

#endif
