#include "lib/session/host_autoplan.h"

#include "lib/recorder/recorder.h"

static bool lock(ebb_autoplan *autoplan) {
    ebb_host_lock(autoplan->context);
    return true;
}

static void unlock(ebb_autoplan *autoplan) {
    ebb_host_unlock(autoplan->context);
}

static void record_block(ebb_autoplan *autoplan, void *address, uint64_t size_bytes) {
    (void)autoplan;
    ebb_record_alloc(address, size_bytes);
}

void ebb_host_start_autoplan(ebb_host_session *s) {
    static const ebb_autoplan_hooks hooks = {lock, unlock, .record_block = record_block};
    ebb_autoplan_init(&s->autoplan, &s->runtime, &hooks, s, -1,
                      s->settings->planning == EBB_PLANNING_WAIT);
}

void ebb_host_poll_autoplan(ebb_host_session *s, bool at_step) {
    if (s->settings->device_has_budget)
        ebb_autoplan_disable(&s->autoplan);
    else
        ebb_autoplan_poll(&s->autoplan, at_step);
}
