/* Keeps recomputation safe from accesses to host blocks that are made outside the library's calls:
 * those that fault, and those that the kernel makes in a system call.
 *
 * Such a thread may be an OpenMP worker, hold any lock or be in a signal handler. So it only waits,
 * while a thread of the library's rebuilds what is needed. */
#ifndef EBB_LIB_SESSION_HOST_GUARD_H
#define EBB_LIB_SESSION_HOST_GUARD_H

#include "lib/recompute/guard.h"
#include "lib/session/host_session.h"

/* As ebb_recompute_guard, for an access outside any op, from one of the library's own functions.
 * Under the lock. */
static inline void ebb_host_guard(ebb_host_session *s, const void *address, ebb_mode mode) {
    if (ebb_recompute_is_active(&s->session.recompute))
        ebb_recompute_guard(&s->session.recompute, NULL, &(ebb_access){address, mode}, 1);
}

/* Call under the lock before any block is protected. Later calls do nothing. */
void ebb_host_start_guard(void);

/* Guards every block that these bytes overlap. Call under the lock, which it lets go of meanwhile.
 * It allocates nothing in this thread. */
void ebb_host_guard_buffers(ebb_host_session *session, const ebb_extent *buffers, size_t count,
                            ebb_mode mode);

#endif
