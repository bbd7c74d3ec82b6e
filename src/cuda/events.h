/* How blockers reach streams other than by launches: through the program's events, and by the calls
 * that make a stream wait for the host or for another API. */
#ifndef EBB_CUDA_EVENTS_H
#define EBB_CUDA_EVENTS_H

#include "cuda/timeline.h"

/* The blockers that one of the program's events was recorded behind. */
typedef struct {
    CUevent event;
    ebb_blockers behind;
} ebb_recorded_event;

/* A blocker is about to be queued on the stream. Its GPU is opened now if it has had no block yet,
 * or the blocker would go unseen. This takes the lock. */
void ebb_expect_blocker(CUstream stream);

#endif
