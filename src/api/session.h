/* The library's state for host memory, set up from the environment at the first call. */
#ifndef EBB_API_SESSION_H
#define EBB_API_SESSION_H

#include "host/host.h"
#include "runtime/pilot.h"
#include "runtime/settings.h"

#include <stdatomic.h>

typedef struct {
    _Atomic bool started;
    const ebb_settings *settings;
    bool active, recording, running; /* all are off in a forked child; `active` counts a GPU too */
    uintptr_t base, reserved_bytes;  /* of the runtime's addresses; they outlast `running` */
    pthread_mutex_t lock;            /* for the runtime and its backend */
    ebb_runtime runtime;
    ebb_host host;
    ebb_pilot pilot;
} ebb_session;

extern ebb_session ebb_the_session;

void ebb_session_start(void);

/* Does what the settings ask, of a session that is idle. On failure it stays so. */
ebb_status ebb_session_activate(ebb_session *session, ebb_error *err);

static inline ebb_session *ebb_session_get(void) {
    if (!atomic_load_explicit(&ebb_the_session.started, memory_order_acquire))
        ebb_session_start();
    return &ebb_the_session;
}

#endif
