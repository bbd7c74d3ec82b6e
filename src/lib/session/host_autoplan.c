#include "lib/session/host_autoplan.h"

#include "lib/session/events.h"
#include "lib/session/host_recompute.h"

static bool lock(ebb_autoplan *autoplan) {
    ebb_host_lock(autoplan->context);
    return true;
}

static void unlock(ebb_autoplan *autoplan) {
    ebb_host_unlock(autoplan->context);
}

static void record_block(ebb_autoplan *autoplan, void *address, uint64_t size_bytes) {
    (void)autoplan;
    ebb_session_record_alloc(&ebb_the_host.session, (uintptr_t)address, size_bytes, 0);
}

static void plan_changed(ebb_autoplan *autoplan) {
    ebb_host_note_plan(autoplan->context);
}

void ebb_host_start_autoplan(ebb_host_session *s) {
    static const ebb_autoplan_hooks hooks = {lock, unlock, record_block,
                                             .plan_changed = plan_changed};
    ebb_autoplan_init(&s->session.autoplan, &s->session.runtime, &hooks, s, EBB_HOST_DEVICE,
                      s->settings->planning == EBB_PLANNING_WAIT);
}
