/* The pilot of host memory. */
#ifndef EBB_LIB_SESSION_HOST_AUTOPLAN_H
#define EBB_LIB_SESSION_HOST_AUTOPLAN_H

#include "lib/session/host_session.h"

void ebb_host_start_autoplan(ebb_host_session *session);

/* As ebb_autoplan_poll. */
void ebb_host_poll_autoplan(ebb_host_session *session, bool at_step);

#endif
