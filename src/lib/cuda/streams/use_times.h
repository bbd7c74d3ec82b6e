/* When a piece of memory was last used on each stream, by the stream tracker's clock. It has a
 * fixed size, so with many streams some times are overestimated. */
#ifndef EBB_LIB_CUDA_STREAMS_USE_TIMES_H
#define EBB_LIB_CUDA_STREAMS_USE_TIMES_H

#include "lib/cuda/streams/tracker.h"

enum { EBB_USE_GROUPS = 4 };

typedef struct {
    struct {
        ebb_stream_set streams;
        uint64_t at;
    } groups[EBB_USE_GROUPS];
} ebb_use_times;

void ebb_use_times_add_slow(ebb_use_times *uses, ebb_stream_set streams, uint64_t at);

static inline void ebb_use_times_add(ebb_use_times *uses, ebb_stream_set streams, uint64_t at) {
    if (uses->groups[0].streams & ~streams || uses->groups[0].at > at) {
        ebb_use_times_add_slow(uses, streams, at);
        return;
    }
    uses->groups[0].streams = streams;
    uses->groups[0].at = at;
}

/* Uses with no host dependency may be dropped, since every wait covers them. */
void ebb_use_times_merge(const ebb_stream_tracker *tracker, ebb_use_times *uses,
                         const ebb_use_times *others);

uint64_t ebb_use_times_latest(const ebb_use_times *uses, uint32_t entry); /* 0 for none */

#endif
