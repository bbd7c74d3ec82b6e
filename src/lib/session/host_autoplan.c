#include "lib/session/host_autoplan.h"

#include "lib/recorder/recorder.h"

static bool lock(ebb_pilot *pilot) {
    ebb_session_lock(pilot->context);
    return true;
}

static void unlock(ebb_pilot *pilot) {
    ebb_session_unlock(pilot->context);
}

static void record_block(ebb_pilot *pilot, void *address, uint64_t size_bytes) {
    (void)pilot;
    ebb_record_alloc(address, size_bytes);
}

void ebb_session_start_pilot(ebb_session *s) {
    static const ebb_pilot_hooks hooks = {lock, unlock, .record_block = record_block};
    ebb_pilot_init(&s->pilot, &s->runtime, &hooks, s, -1,
                   s->settings->planning == EBB_PLANNING_WAIT);
}

void ebb_session_steer(ebb_session *s, bool at_mark) {
    if (s->settings->device_has_budget)
        ebb_pilot_retire(&s->pilot);
    else
        ebb_pilot_steer(&s->pilot, at_mark);
}
