/* The pilot of host memory. */
#ifndef EBB_API_PILOTING_H
#define EBB_API_PILOTING_H

#include "api/session.h"

void ebb_session_start_pilot(ebb_session *session);

/* As ebb_pilot_steer. */
void ebb_session_steer(ebb_session *session, bool at_mark);

#endif
