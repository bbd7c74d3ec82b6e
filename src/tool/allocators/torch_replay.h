/* A trace's requests, put to the model of PyTorch's caching allocator. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_REPLAY_H
#define EBB_TOOL_ALLOCATORS_TORCH_REPLAY_H

#include "tool/allocators/torch_config.h"
#include "tool/allocators/torch_oom_headroom.h"

typedef struct {
    const ebb_trace *trace;
    const ebb_headroom *headroom; /* to leave out the releases that were forced; or NULL */
    ebb_torch_config config;
    uint64_t capacity_bytes; /* 0 for no limit */
    bool resumes;            /* from the recorded state, with the recorded segments' addresses */
    bool retries;            /* makes the requests that failed too, and frees them at once */
    bool rising;             /* the order of the addresses of other segments */
    bool by_age;             /* ties go to the oldest segment, wherever it lies */
    uint64_t *addresses;     /* gets each block's, unless NULL */
} ebb_torch_run;

typedef struct {
    bool finished;
    uint64_t reserved_bytes; /* the peak */
    size_t flushes;
    size_t misplaced_blocks; /* blocks that a run which resumes put elsewhere than was recorded */
} ebb_torch_outcome;

ebb_torch_outcome ebb_torch_replay(const ebb_torch_run *run);

/* The run that was recorded. A snapshot does not give its version of PyTorch, so this replays its
 * beginning to learn how that breaks ties. */
ebb_torch_run ebb_torch_as_recorded(const ebb_trace *trace);

#endif
