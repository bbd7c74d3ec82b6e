/* Auto-planning for host memory: the callbacks that give it the host's lock and live blocks. */
#ifndef EBB_LIB_SESSION_HOST_AUTOPLAN_H
#define EBB_LIB_SESSION_HOST_AUTOPLAN_H

#include "lib/session/host_session.h"

void ebb_host_start_autoplan(ebb_host_session *session);

#endif
