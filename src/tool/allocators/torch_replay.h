/* Replays a trace's requests through the model of PyTorch's caching allocator. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_REPLAY_H
#define EBB_TOOL_ALLOCATORS_TORCH_REPLAY_H

#include "tool/allocators/torch_available_memory.h"
#include "tool/allocators/torch_config.h"

typedef struct {
    const ebb_trace *trace;
    const ebb_headroom *headroom; /* if set, forced releases are skipped */
    ebb_torch_config config;
    uint64_t capacity_bytes; /* 0 for no limit */
    bool resumes;            /* start from the recorded state and segment addresses */
    bool retries;            /* also make the failed requests, and free them at once */
    bool rising;             /* other segments get rising addresses; else falling */
    bool by_age;             /* ties go to the oldest segment, wherever it lies */
    uint64_t *addresses;     /* receives each block's address, unless NULL */
} ebb_torch_run;

typedef struct {
    bool finished;
    uint64_t reserved_bytes; /* the peak */
    size_t flushes;
    size_t misplaced_blocks; /* with `resumes`: not at their recorded address */
} ebb_torch_outcome;

ebb_torch_outcome ebb_torch_replay(const ebb_torch_run *run);

/* The options that reproduce the recorded run. A snapshot does not give its PyTorch version, so
 * this replays its beginning to find how that version breaks ties. */
ebb_torch_run ebb_torch_as_recorded(const ebb_trace *trace);

#endif
