#include "protocol/step_times.h"

#include "base/alloc.h"
#include "base/numbers.h"

void ebb_step_times_add(ebb_step_times *t, const ebb_compiled_plan *part, ebb_step_time time) {
    t->pending.step_ns += time.step_ns;
    t->pending.stall_ns += time.stall_ns;
    int64_t marks = ++t->pending_marks;
    time = (ebb_step_time){t->pending.step_ns / marks, t->pending.stall_ns / marks};
    if (!t->begun) {
        t->first = time;
        t->count = 0;
        t->lengths_vary = part->lengths_vary;
    }
    if (marks < part->marks_per_cycle)
        return;
    if (t->begun) { /* reservoir sampling */
        uint64_t at = t->count < EBB_SAMPLED_STEPS ? t->count : ebb_mix(t->count) % (t->count + 1);
        if (at < EBB_SAMPLED_STEPS)
            t->sample[at] = time;
        t->count++;
    }
    t->begun = true;
    t->pending = (ebb_step_time){0};
    t->pending_marks = 0;
}

ebb_step_time ebb_median_step(const ebb_step_times *t) {
    int64_t steps_ns[EBB_SAMPLED_STEPS], stalls_ns[EBB_SAMPLED_STEPS];
    size_t count = EBB_MIN(t->count, EBB_SAMPLED_STEPS);
    if (!count)
        return t->first;
    for (size_t i = 0; i < count; i++) {
        steps_ns[i] = t->sample[i].step_ns;
        stalls_ns[i] = t->sample[i].stall_ns;
    }
    return (ebb_step_time){ebb_median(steps_ns, count), ebb_median(stalls_ns, count)};
}
