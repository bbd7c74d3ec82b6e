/* Hooks for event records, event waits, host functions and waits for a value: the calls, other than
 * launches, that can make a stream depend on the host. The first three never wait long for the
 * GPU's lock. */
#ifndef EBB_LIB_CUDA_INTERPOSE_EVENT_HOOKS_H
#define EBB_LIB_CUDA_INTERPOSE_EVENT_HOOKS_H

#include "lib/cuda/driver/driver.h"

/* Call before queueing a host dependency on the stream. Opens its GPU if that has had no block yet,
 * so that the dependency is tracked. Takes the GPU's lock. */
void ebb_expect_host_dep(CUstream stream);

#endif
