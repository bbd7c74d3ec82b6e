/* Starts the session for host memory, from the environment's settings, at the library's first
 * call. */
#ifndef EBB_LIB_SESSION_HOST_STARTUP_H
#define EBB_LIB_SESSION_HOST_STARTUP_H

#include "lib/session/host_session.h"

void ebb_host_session_start(void);

/* Applies the settings to an inactive session. On failure it stays inactive. */
ebb_status ebb_host_session_activate(ebb_host_session *session, ebb_error *err);

static inline ebb_host_session *ebb_host_session_get(void) {
    if (!atomic_load_explicit(&ebb_the_host.started, memory_order_acquire))
        ebb_host_session_start();
    return &ebb_the_host;
}

#endif
