#include "lib/session/host_startup.h"

#include "lib/runtime/run_stats_shm.h"
#include "lib/session/host_autoplan.h"
#include "lib/session/host_recompute.h"
#include "lib/session/signal_wrappers.h"
#include "lib/session/syscall_wrappers.h"

#include <unistd.h>

enum { LOAD_PER_BUDGET = 4, MAX_STALE_SWAP_BYTES = 1 << 30 };

/* Installs the wrappers before the program can look a function up and cache its address, or start
 * a thread. */
__attribute__((constructor)) static void wrap_early(void) {
    if (!ebb_getenv("EBBTIDE_PLAN") && !ebb_getenv("EBBTIDE_BUDGET"))
        return;
    ebb_wrap_syscalls_quietly();
    ebb_wrap_signal_functions();
}

static ebb_status start_runtime(ebb_host_session *s, ebb_error *err) {
    const ebb_compiled_plan *plan = s->settings->plan;
    uint64_t budget_bytes = s->settings->budget_bytes;
    uint64_t page_bytes =
        plan ? plan->page_bytes
             : ebb_page_for_load((uint64_t)sysconf(_SC_PAGESIZE),
                                 LOAD_PER_BUDGET * EBB_MIN(budget_bytes, UINT64_C(1) << 38));
    EBB_TRY(ebb_host_open(&s->host, page_bytes, err));
    if (plan && (plan->footprint_bytes >= s->host.backend.reserved_bytes ||
                 plan->alignment_bytes % EBB_ALIGNMENT)) {
        ebb_host_close(&s->host); /* the program may continue after a failed ebb_enable */
        return ebb_fail(err, EBB_BAD_INPUT,
                        "the plan's size or alignment does not fit this process's address space");
    }
    ebb_runtime_init(&s->session.runtime, &s->host.backend, plan, budget_bytes,
                     ebb_run_stats_open(EBB_HOST_DEVICE));
    s->session.runtime.pager.map_slow = ebb_host_map_slow;
    s->host.stale_limit_bytes =
        EBB_MIN(s->session.runtime.stats->limit_bytes, MAX_STALE_SWAP_BYTES);
    s->wraps_syscalls = ebb_wrap_syscalls();
    s->wraps_signals = ebb_wrap_signal_functions();
    ebb_host_start_recompute(s);
    if (s->settings->planning)
        ebb_host_start_autoplan(s);
    s->session.has_runtime = true;
    s->base = (uintptr_t)s->host.backend.base;
    s->reserved_bytes = s->host.backend.reserved_bytes;
    return EBB_OK;
}

ebb_status ebb_host_session_activate(ebb_host_session *s, ebb_error *err) {
    if (s->settings->pid != getpid()) /* a forked child */
        return EBB_OK;
    if (s->settings->for_host)
        EBB_TRY(start_runtime(s, err));
    s->session.recorded = s->settings->recording || s->settings->planning;
    s->active = s->session.recorded || s->session.has_runtime || s->settings->for_device;
    return EBB_OK;
}

static void start_once(void) {
    ebb_host_session *s = &ebb_the_host;
    ebb_error err = {0};
    s->settings = ebb_settings_get();
    if (ebb_host_session_activate(s, &err) != EBB_OK)
        ebb_exit_with_error(&err);
    s->started = true;
}

void ebb_host_session_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_once);
}
