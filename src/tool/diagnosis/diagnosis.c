#include "tool/diagnosis/diagnosis.h"

const char *const ebb_cause_names[] = {NULL, "live", "fragmentation", "leak", "outside", "limit"};

/* The most that a failed request asks of the driver beyond its size, and what a CUDA context and
 * its libraries commonly take. */
#define SEGMENT_SLACK_BYTES (20 << 20)
#define USUAL_OUTSIDE_BYTES (INT64_C(1) << 30)

static ebb_cause cause_of_failure(const ebb_diagnosis *d) {
    const ebb_oom *failure = &d->oom;
    int64_t short_bytes = failure->need_bytes - failure->available_bytes;
    if (failure->change->device_free_bytes >=
        (int64_t)failure->change->size_bytes + SEGMENT_SLACK_BYTES)
        return EBB_CAUSE_LIMIT;
    if (d->growth.total_bytes > EBB_MAX(short_bytes, failure->breakdown.live_bytes / 20))
        return EBB_CAUSE_LEAK;
    /* Spare bytes that are fewer than a new segment would waste are no fragmentation. */
    if (short_bytes <= 0 && failure->breakdown.cached_bytes >= failure->available_bytes / 200)
        return EBB_CAUSE_FRAGMENTATION;
    int64_t unusual_bytes = failure->breakdown.outside_bytes - USUAL_OUTSIDE_BYTES;
    return unusual_bytes > EBB_MAX(short_bytes, failure->available_bytes / 10) ? EBB_CAUSE_OUTSIDE
                                                                               : EBB_CAUSE_LIVE;
}

static ebb_cause find_cause(const ebb_trace *trace, const ebb_diagnosis *d) {
    const ebb_memory_summary *accounts = &d->memory;
    if (d->oom.change)
        return cause_of_failure(d);
    if (!trace->blocks.count)
        return EBB_CAUSE_NONE;
    if (d->growth.step_bytes > (int64_t)trace->peak_load_bytes / 1000)
        return EBB_CAUSE_LEAK;
    /* A pool that never grew may be as large as it is for something before the trace. */
    int64_t reserved_bytes = accounts->most_reserved.reserved_bytes;
    return reserved_bytes > accounts->start.reserved_bytes &&
                   reserved_bytes - accounts->peak_held_bytes > reserved_bytes / 6
               ? EBB_CAUSE_FRAGMENTATION
               : EBB_CAUSE_LIVE;
}

void ebb_diagnose(const ebb_trace *trace, const ebb_steps *steps, ebb_diagnosis *diagnosis) {
    ebb_memory_summary_make(trace, &diagnosis->memory);
    ebb_oom_analyze(trace, &diagnosis->oom);
    ebb_growth_measure(trace, steps, &diagnosis->growth);
    ebb_role_classifier_make(trace, &diagnosis->growth, &diagnosis->roles);
    diagnosis->cause = find_cause(trace, diagnosis);
}

void ebb_diagnosis_free(ebb_diagnosis *diagnosis) {
    free(diagnosis->oom.holders.at);
    free(diagnosis->growth.steps.at);
    ebb_role_classifier_free(&diagnosis->roles);
}
