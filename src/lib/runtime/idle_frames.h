/* Under a flexible plan, the arena gives the pager frames that hold no block, before the pager
 * evicts anything. So a block that does not fit its slot costs only the difference. The arena takes
 * frames back as its slots need them. */
#ifndef EBB_LIB_RUNTIME_IDLE_FRAMES_H
#define EBB_LIB_RUNTIME_IDLE_FRAMES_H

#include "lib/runtime/executor.h"

/* Frees at least `wanted` frames if there are so many, taking those that the plan needs last. */
void ebb_give_up_idle_frames(ebb_executor *executor, size_t wanted);

#endif
