/* The session for host memory: its state, its lock and each thread's open op. */
#ifndef EBB_LIB_SESSION_HOST_SESSION_H
#define EBB_LIB_SESSION_HOST_SESSION_H

#include "lib/host/backend.h"
#include "lib/host/fault_handler.h"
#include "lib/runtime/settings.h"
#include "lib/session/session.h"

#include <stdatomic.h>

typedef struct {
    _Atomic bool started;
    const ebb_settings *settings;
    bool active;         /* there is work to do, here or on a GPU; off in a forked child */
    bool wraps_syscalls; /* the program's system calls pass through our wrappers */
    bool wraps_signals;  /* so do its calls that handle or block signals */
    _Atomic uintptr_t base, reserved_bytes; /* the runtime's addresses, even in a forked child */
    _Atomic bool defers_signals;            /* some plan has replayed ops */
    ebb_session session;
    ebb_host host;

    /* Under the lock. */
    ebb_tree lent;                     /* (offset, a number) for each ebb_lend that is in force */
    struct ebb_syscall_pins *syscalls; /* a list of those in progress that use blocks */
} ebb_host_session;

extern ebb_host_session ebb_the_host;

/* What each thread is doing in the library. */
typedef struct {
    ebb_open_op op;
    unsigned depth;        /* nesting of its ops */
    volatile bool locking; /* it holds or wants the lock; read by signal handlers */
} ebb_host_thread;

extern _Thread_local ebb_host_thread ebb_the_host_thread __attribute__((tls_model("initial-exec")));

typedef struct {
    unsigned depth; /* a replay takes the lock again */
    sigset_t before;
} ebb_deferred_signals;

extern _Thread_local ebb_deferred_signals ebb_the_deferred_signals
    __attribute__((tls_model("initial-exec")));

/* These two let go of the lock in the middle of a library call. */
static inline void ebb_host_relock(ebb_host_session *s) {
    ebb_the_host_thread.locking = true;
    pthread_mutex_lock(&s->session.lock);
}

static inline void ebb_host_unlock_keeping_signals(ebb_host_session *s) {
    pthread_mutex_unlock(&s->session.lock);
    ebb_the_host_thread.locking = false;
}

/* A signal handler may use a dropped block, which cannot be rebuilt while its thread has the lock
 * or is replaying an op. So signals wait for the library call to end. */
static inline void ebb_host_lock(ebb_host_session *s) {
    if (s->defers_signals) {
        if (!ebb_the_deferred_signals.depth)
            ebb_block_async_signals(&ebb_the_deferred_signals.before);
        ebb_the_deferred_signals.depth++;
    }
    ebb_host_relock(s);
}

static inline void ebb_host_unlock(ebb_host_session *s) {
    ebb_host_unlock_keeping_signals(s);
    if (ebb_the_deferred_signals.depth && !--ebb_the_deferred_signals.depth)
        ebb_kernel_sigmask(SIG_SETMASK, &ebb_the_deferred_signals.before, NULL);
}

/* Call under the lock. Once a GPU is using the budget, host memory has no limit. */
static inline void ebb_host_update_limit(ebb_host_session *s) {
    if (s->settings->device_has_budget && s->session.runtime.strict)
        ebb_runtime_lift_limit(&s->session.runtime);
}

#endif
