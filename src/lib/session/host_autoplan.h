/* The pilot of host memory. */
#ifndef EBB_LIB_SESSION_HOST_AUTOPLAN_H
#define EBB_LIB_SESSION_HOST_AUTOPLAN_H

#include "lib/session/host_session.h"

void ebb_session_start_pilot(ebb_session *session);

/* As ebb_pilot_steer. */
void ebb_session_steer(ebb_session *session, bool at_mark);

#endif
