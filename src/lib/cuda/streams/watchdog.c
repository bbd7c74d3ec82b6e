#include "lib/cuda/streams/watchdog.h"

#include "base/numbers.h"
#include "base/process.h"
#include "base/units.h"
#include "lib/runtime/settings.h"

#include <errno.h>
#include <time.h>

enum { NS_PER_S = 1000000000 };

static int64_t timeout_ns(void) {
    const int64_t usual_ns = INT64_C(600) * NS_PER_S; /* as for PyTorch's collectives */
    const char *text = ebb_getenv("EBBTIDE_BLOCKED_TIMEOUT");
    int64_t ns = usual_ns;
    ebb_error err;
    if (!text || ebb_parse_duration(text, &ns, &err) == EBB_OK)
        return ns;
    ebb_log("warning: EBBTIDE_BLOCKED_TIMEOUT is ignored: %s", err.message);
    return usual_ns;
}

static void *watch(void *watchdog) {
    ebb_watchdog *w = watchdog;
    int64_t limit_ns = timeout_ns(), until_ns = ebb_now_ns() + EBB_MIN(limit_ns, INT64_MAX / 2);
    struct timespec until = {until_ns / NS_PER_S, until_ns % NS_PER_S};
    while (sem_clockwait(&w->stopped, CLOCK_MONOTONIC, &until) != 0) {
        if (errno != ETIMEDOUT)
            continue;
        ebb_error err;
        ebb_error_set(
            &err,
            "out of memory: for %g s, memory that must be moved has been held by GPU work "
            "that may be waiting for the program, such as an early receive; raise "
            "--budget, or EBBTIDE_BLOCKED_TIMEOUT if that work is only slow",
            (double)limit_ns / NS_PER_S);
        ebb_exit_with_error(&err);
    }
    return NULL;
}

void ebb_watchdog_start(ebb_watchdog *w) {
    w->running = sem_init(&w->stopped, 0, 0) == 0 && ebb_start_thread(&w->thread, watch, w) == 0;
}

void ebb_watchdog_stop(ebb_watchdog *w) {
    if (!w->running)
        return;
    sem_post(&w->stopped);
    pthread_join(w->thread, NULL);
    sem_destroy(&w->stopped);
}
