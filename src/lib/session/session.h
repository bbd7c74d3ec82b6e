/* A session is the library's state for one memory: the host's, or one GPU's. It says who hears of
 * that memory's events: the recorder, a runtime (and its auto-planner), both or neither. */
#ifndef EBB_LIB_SESSION_SESSION_H
#define EBB_LIB_SESSION_SESSION_H

#include "lib/autoplan/autoplan.h"
#include "lib/recompute/state.h"

#include <pthread.h>

enum { EBB_HOST_DEVICE = -1 };

typedef struct {
    pthread_mutex_t lock; /* for the runtime and its backend */
    int device;           /* a GPU's ordinal, or EBB_HOST_DEVICE */
    bool recorded;        /* its events go to the recorder */
    bool has_runtime;     /* the runtime allocates its blocks, under a plan or a budget */
    ebb_runtime runtime;
    ebb_recompute recompute;
    ebb_autoplan autoplan;
} ebb_session;

/* Call in a forked child, which neither records nor uses its parent's runtime. */
static inline void ebb_session_turn_off(ebb_session *session) {
    session->recorded = session->has_runtime = false;
}

#endif
