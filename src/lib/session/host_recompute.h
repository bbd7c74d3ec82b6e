/* Connects recomputation to host memory. */
#ifndef EBB_LIB_SESSION_HOST_RECOMPUTE_H
#define EBB_LIB_SESSION_HOST_RECOMPUTE_H

#include "lib/recompute/guard.h"
#include "lib/session/host_session.h"

/* Call once the runtime exists. */
void ebb_host_start_recompute(ebb_host_session *session);

/* As ebb_recompute_guard, for an access outside any op. Under the lock. */
static inline void ebb_host_guard(ebb_host_session *s, const void *address, ebb_mode mode) {
    if (ebb_recompute_is_active(&s->session.recompute))
        ebb_recompute_guard(&s->session.recompute, NULL, &(ebb_access){address, mode}, 1);
}

#endif
