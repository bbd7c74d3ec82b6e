#include "lib/session/host_fork.h"

#include "lib/recompute/guard.h"
#include "lib/session/host_session.h"

#include <errno.h>

static bool copying; /* under the host lock; another thread may start the runtime during the fork */

static void rebuild_all(ebb_host_session *s) {
    ebb_recompute *rc = &s->session.recompute;
    while (!ebb_replaying && (rc->dropped_count || (rc->busy && rc->runtime->has_lineage)))
        ebb_recompute_settle(rc, "the program forked while a block was dropped");
}

/* Other libraries' handlers, such as an OpenMP runtime's, take locks that a replay may need. */
static void before_other_handlers(void) {
    ebb_host_lock(&ebb_the_host);
    if (ebb_the_host.session.has_runtime)
        rebuild_all(&ebb_the_host);
    ebb_host_unlock(&ebb_the_host);
}

static void register_early_handler(void) {
    pthread_atfork(before_other_handlers, NULL, NULL);
}

void ebb_host_rebuild_before_forks(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_early_handler);
}

static void before_fork(void) {
    ebb_host_session *s = &ebb_the_host;
    ebb_host_lock(s);
    copying = s->started && s->session.has_runtime;
    if (!copying)
        return;
    rebuild_all(s);
    ebb_host_fork_copy_begin(&s->host);
    ebb_runtime_visit(&s->session.runtime, ebb_host_fork_copy_add);
}

static void after_fork(bool child) {
    ebb_host_session *s = &ebb_the_host;
    int saved_errno = errno;
    if (copying)
        ebb_host_fork_copy_end(&s->host, child);
    if (child) {
        s->active = false;
        ebb_session_turn_off(&s->session);
    }
    ebb_host_unlock(s);
    errno = saved_errno;
}

static void in_parent(void) {
    after_fork(false);
}

static void in_child(void) {
    after_fork(true);
}

/* Handlers that are registered first run closest to the fork. One that ran closer than ours could
 * write to blocks after they were copied or, in the child, write to the parent's. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}
