/* Connects recomputation to host memory. */
#ifndef EBB_LIB_SESSION_HOST_RECOMPUTE_H
#define EBB_LIB_SESSION_HOST_RECOMPUTE_H

#include "lib/session/host_session.h"

/* Call once the runtime exists, and the system calls are wrapped if they can be. */
void ebb_host_start_recompute(ebb_host_session *session);

/* Call under the lock when the runtime has a new plan. */
void ebb_host_note_plan(ebb_host_session *session);

#endif
