/* The library's state for host memory, set up from the environment at the first call. */
#ifndef EBB_LIB_SESSION_HOST_SESSION_H
#define EBB_LIB_SESSION_HOST_SESSION_H

#include "lib/autoplan/autoplan.h"
#include "lib/host/backend.h"
#include "lib/runtime/settings.h"

#include <stdatomic.h>

typedef struct {
    _Atomic bool started;
    const ebb_settings *settings;
    bool active, recording, running; /* all are off in a forked child; `active` counts a GPU too */
    bool wraps_syscalls;             /* the program's system calls pass through our wrappers */
    _Atomic uintptr_t base, reserved_bytes; /* of the runtime's addresses; they outlast `running` */
    pthread_mutex_t lock;                   /* for the runtime and its backend */
    ebb_runtime runtime;
    ebb_host host;
    ebb_autoplan autoplan;
} ebb_host_session;

extern ebb_host_session ebb_the_host;

/* What each thread is doing in the library. */
typedef struct {
    ebb_open_op op;
    unsigned depth;        /* of its ops */
    volatile bool locking; /* it holds the session's lock or waits for it; signal handlers ask */
} ebb_host_thread;

extern _Thread_local ebb_host_thread ebb_the_host_thread __attribute__((tls_model("initial-exec")));

static inline void ebb_host_lock(ebb_host_session *session) {
    ebb_the_host_thread.locking = true;
    pthread_mutex_lock(&session->lock);
}

static inline void ebb_host_unlock(ebb_host_session *session) {
    pthread_mutex_unlock(&session->lock);
    ebb_the_host_thread.locking = false;
}

/* Under the lock. Once a GPU has the budget, the host's blocks are held to none. */
static inline void ebb_host_update_limit(ebb_host_session *session) {
    if (session->settings->device_has_budget && session->runtime.strict)
        ebb_runtime_lift_limit(&session->runtime);
}

void ebb_host_session_start(void);

/* Does what the settings ask, of a session that is idle. On failure it stays so. */
ebb_status ebb_host_session_activate(ebb_host_session *session, ebb_error *err);

static inline ebb_host_session *ebb_host_session_get(void) {
    if (!atomic_load_explicit(&ebb_the_host.started, memory_order_acquire))
        ebb_host_session_start();
    return &ebb_the_host;
}

#endif
